import { useCallback, useEffect, useMemo, useRef } from "preact/hooks";
import type { Artifact, RunRecord, RunwardenError } from "runwarden";
import { asApiError, type Client } from "../../api/client.ts";
import { SECOND } from "../../model/format.ts";
import { usePoll } from "../../ui/hooks.ts";

export interface RunFiles {
  /** Absent until the list has been read. */
  artifacts?: Artifact[];
  /** Whether the coordinator has no bucket to keep files in. */
  lacksBucket?: boolean;
  /** Whether the run could hand in no more files when the list was read. */
  isFinal?: boolean;
  /** The token for links, which can have no header. It is there if there are artifacts. */
  viewerToken?: string;
  error?: RunwardenError;
  refresh: () => void;
}

interface Listing extends Omit<RunFiles, "error" | "refresh"> {
  /** How long to wait before reading the list again. */
  pause: number;
}

/** An upload is no event, so the list has to be polled while one can come. */
function pauseFor(run?: RunRecord): number {
  if (run?.collecting) return SECOND;
  // An agent that reports for itself may upload at any time.
  return run?.status === "running" || run?.bridge.state !== "closed" ? 10 * SECOND : Infinity;
}

const interval = (listing?: Listing): number => listing?.pause ?? 3 * SECOND;

/** Keeps the list of a run's artifacts current. */
export function useArtifacts(client: Client, run: RunRecord | undefined): RunFiles {
  const id = run?.runId;
  const latest = useRef(run);
  latest.current = run;
  const known = useMemo(() => ({ viewerToken: client.viewerToken }), [client, id]);

  const load = useCallback(
    async (signal: AbortSignal): Promise<Listing> => {
      // These describe the run before the request, so that one more read follows its last upload.
      const pause = pauseFor(latest.current);
      const isFinal = latest.current?.status !== "running" && !latest.current?.collecting;
      const routes = client.run(id ?? "");
      try {
        const { artifacts } = await routes.artifacts({ signal });
        if (artifacts.length > 0) known.viewerToken ??= await routes.viewerToken({ signal });
        return { artifacts, viewerToken: known.viewerToken, isFinal, pause };
      } catch (error) {
        if (asApiError(error).code !== "not_configured") throw error;
        return { artifacts: [], lacksBucket: true, pause: Infinity };
      }
    },
    [client, id, known],
  );

  const { value, error, refresh } = usePoll(id ? load : undefined, interval);
  useEffect(refresh, [run?.status, run?.collecting]);
  return { ...value, error, refresh };
}
