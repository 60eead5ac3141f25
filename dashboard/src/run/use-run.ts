import { useCallback, useEffect, useMemo, useState } from "preact/hooks";
import type { Call, RunRecord } from "runwarden";
import type { Client } from "../api/client.ts";
import { Log } from "../model/log.ts";
import { type Polled, usePoll } from "../ui/hooks.ts";

/** Events are drawn in batches, however fast they come. */
const DRAW_INTERVAL = 80;

export type TailState = "loading" | "live" | "reconnecting" | "ended" | "refused";

interface Snapshot {
  run: RunRecord;
  unanswered: Call[];
}

export interface LiveRun extends Polled<Snapshot> {
  log: Log;
  tailState: TailState;
}

/** Heartbeats are not events, so the tail does not bring them and the record has to be polled. */
function interval(snapshot?: Snapshot): number {
  return snapshot?.run.bridge.state === "closed" ? Infinity : 2000;
}

/** Keeps a run's record, its unanswered calls and its log current. */
export function useRun(client: Client, id: string): LiveRun {
  const log = useMemo(() => new Log(), [client, id]);
  const [tailState, setTailState] = useState<TailState>("loading");
  const [, setDrawn] = useState(0);

  const calls = useMemo(() => ({ version: "", unanswered: [] as Call[] }), [log]);
  const load = useCallback(async (): Promise<Snapshot> => {
    const run = await client.run(id).record();
    // Arguments can be megabytes, so calls are read only when one has changed.
    const version = `${log.changes} ${run.waitingCalls}`;
    if (version !== calls.version) {
      calls.unanswered = await client.unansweredCalls(id);
      calls.version = version;
    }
    return { run, unanswered: calls.unanswered };
  }, [client, id, log, calls]);
  const polled = usePoll(load, interval);

  useEffect(() => {
    const stop = new AbortController();
    let timer: number | undefined;
    const draw = (): void => {
      timer = undefined;
      setDrawn(log.size);
    };
    const follow = async (): Promise<void> => {
      const frames = client.run(id).tail({
        late: true,
        webSocket: true,
        viewerToken: client.viewerToken,
        reconnectForMs: Infinity,
        onState: setTailState,
        signal: stop.signal,
      });
      for await (const frame of frames) {
        if (!("chunk" in frame)) return setTailState("ended");
        log.add(frame);
        timer ??= setTimeout(draw, DRAW_INTERVAL);
      }
    };
    follow().catch(() => stop.signal.aborted || setTailState("refused"));
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [client, id, log]);

  useEffect(polled.refresh, [log.changes, tailState]);
  return { ...polled, log, tailState };
}
