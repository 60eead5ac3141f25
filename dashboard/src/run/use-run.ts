import { useCallback, useEffect, useMemo, useState } from "preact/hooks";
import type { Call, Entry, RunVerdict } from "runwarden";
import type { Client } from "../api/client.ts";
import { EventTimes } from "../model/event-time.ts";
import { MINUTE, SECOND } from "../model/format.ts";
import { RunHistory } from "../model/history.ts";
import type { Moment } from "../model/liveness.ts";
import { Log } from "../model/log.ts";
import { type Polled, usePoll } from "../ui/hooks.ts";

/** Events are drawn in batches, however fast they come. */
const DRAW_INTERVAL = 80;
/** A waiting call's deadline comes forward when its caller hangs up, and no event says so. */
const DEADLINE_INTERVAL = 10 * SECOND;

export type TailState = "loading" | "live" | "reconnecting" | "ended" | "refused";

type Snapshot = Omit<Moment, "now">;

export interface LiveRun extends Polled<Snapshot> {
  moment?: Moment;
  log: Log;
  history: RunHistory;
  tailState: TailState;
}

/**
 * Heartbeats are not events, so the tail does not bring them and the record has to be polled. Once
 * the bridge has closed only the run's age changes, and that matters less the older it is.
 */
function interval(snapshot?: Snapshot): number {
  if (snapshot?.run.bridge.state !== "closed") return SECOND;
  const age = snapshot.verdict.at - snapshot.run.updatedAt;
  return Math.min(Math.max(age / 4, 2 * SECOND), MINUTE);
}

/** Keeps a run's record, its unanswered calls and its log current. */
export function useRun(client: Client, id: string): LiveRun {
  const { log, history, tailState } = useTail(client, id);

  const calls = useMemo(() => ({ version: "", actions: 0, unanswered: [] as Call[] }), [history]);
  const load = useCallback(
    async (signal: AbortSignal): Promise<Snapshot> => {
      const run = await client.run(id).record({ verdict: true, signal });
      // Arguments can be megabytes, so calls are read only when one may have changed.
      const { answer, hostTool } = run.timeouts;
      const verdict = run.verdict as RunVerdict;
      const wait = run.waitingCalls && [run.updatedAt, Math.floor(verdict.at / DEADLINE_INTERVAL)];
      const version = `${[history.changes, calls.actions, run.waitingCalls, wait, answer, hostTool]}`;
      if (version !== calls.version) {
        calls.unanswered = await client.unansweredCalls(id, undefined, signal);
        calls.version = version;
      }
      return { run, verdict, unanswered: calls.unanswered };
    },
    [client, id, history, calls],
  );
  const polled = usePoll(load, interval);
  useEffect(polled.refresh, [history.changes, tailState]);

  const refresh = useCallback(() => {
    calls.actions++;
    polled.refresh();
  }, [calls, polled.refresh]);

  // Time stands still while the record cannot be read, so an outage never ages the run.
  const { value, silentFor } = polled;
  const lastEventAt = silentFor ? 0 : history.lastAt;
  const moment = value && { ...value, now: Math.max(value.verdict.at, lastEventAt) };
  return { ...polled, refresh, moment, log, history, tailState };
}

function useTail(client: Client, id: string): Pick<LiveRun, "log" | "history" | "tailState"> {
  const log = useMemo(() => new Log(), [client, id]);
  const history = useMemo(() => new RunHistory(), [log]);
  const [tailState, setTailState] = useState<TailState>("loading");
  const [, setDrawn] = useState(0);

  useEffect(() => {
    const stop = new AbortController();
    const times = new EventTimes();
    const arrived: Entry[] = [];
    let timer: number | undefined;

    const draw = (): void => {
      clearTimeout(timer);
      timer = undefined;
      const entries = arrived.splice(0);
      for (const [index, happenedAt] of times.of(entries).entries()) {
        log.add(entries[index] as Entry, happenedAt);
        history.add(entries[index] as Entry, happenedAt);
      }
      setDrawn(log.size);
    };
    const changeTo = (state: TailState): void => {
      if (stop.signal.aborted) return;
      draw();
      setTailState(state);
    };
    const follow = async (): Promise<void> => {
      const frames = client.run(id).tail({
        late: true,
        webSocket: true,
        viewerToken: client.viewerToken,
        reconnectForMs: Infinity,
        onState: changeTo,
        signal: stop.signal,
      });
      for await (const frame of frames) {
        if (!("chunk" in frame)) return changeTo("ended");
        arrived.push(frame);
        timer ??= setTimeout(draw, DRAW_INTERVAL);
      }
    };
    follow().catch(() => changeTo("refused"));
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [client, id, log, history]);

  return { log, history, tailState };
}
