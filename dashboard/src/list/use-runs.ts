// What the list reads from the coordinator, and how often.
import { useCallback, useEffect, useState } from "preact/hooks";
import type { RunFilter, RunRecord, Summary } from "runwarden";
import type { Client, TimedPage } from "../api/client.ts";
import { type Polled, usePoll } from "../ui/hooks.ts";
import type { Filter } from "./filter.ts";
import { type Found, noteListed, search } from "./search.ts";

/** A count beyond this is shown as "100+". */
const MOST_COUNTED = 100;

const often = (): number => 3000;
/** A search reads many rows of the index, so it is repeated less often than a page. */
const seldom = (): number => 30_000;

export interface Needs {
  warned: TimedPage;
  waiting: TimedPage;
}

export function useNeeds(client: Client): Polled<Needs> {
  const load = useCallback(
    async (signal: AbortSignal) => {
      const [warned, waiting] = await Promise.all([
        client.timedPage({ warned: true, limit: MOST_COUNTED }, signal),
        client.timedPage({ waiting: true, limit: MOST_COUNTED }, signal),
      ]);
      noteListed([...warned.runs, ...waiting.runs]);
      return { warned, waiting };
    },
    [client],
  );
  return usePoll(load, often);
}

export function useResults(client: Client, filter: Filter): Polled<TimedPage | Found> {
  const { q, ...query } = filter;
  const load = useCallback(
    async (signal: AbortSignal) => {
      // The filter comes from the address. The coordinator checks it, and explains a bad one.
      const page = await (q
        ? search(client, q, query as RunFilter, signal)
        : client.timedPage(query as RunFilter, signal));
      noteListed(page.runs);
      return page;
    },
    [client, JSON.stringify(filter)],
  );
  return usePoll(load, q ? seldom : often);
}

function useIsSeen(element: { current: Element | null }): boolean {
  const [onScreen, setOnScreen] = useState(false);
  const [hidden, setHidden] = useState(document.hidden);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) =>
      setOnScreen(entries.at(-1)?.isIntersecting ?? false),
    );
    if (element.current) observer.observe(element.current);
    const update = (): void => setHidden(document.hidden);
    document.addEventListener("visibilitychange", update);
    return () => {
      observer.disconnect();
      document.removeEventListener("visibilitychange", update);
    };
  }, [element]);
  return onScreen && !hidden;
}

export function canChange(run: Summary): boolean {
  return run.status === "running" || run.waitingCalls > 0;
}

/**
 * The index is not told of each event, so a live run's verdict, cost and last activity come from its
 * record. That wakes its Durable Object, so it is read only while somebody can see the row.
 */
export function useRecord(
  client: Client,
  summary: Summary,
  row: { current: Element | null },
): Polled<RunRecord> {
  const { runId, phase, warned, waitingCalls } = summary;
  const load = useCallback(
    (signal: AbortSignal) => client.run(runId).record({ verdict: true, signal }),
    [client, runId],
  );
  const polled = usePoll(useIsSeen(row) && canChange(summary) ? load : undefined, often);
  useEffect(() => void polled.refresh(), [phase, warned, waitingCalls]);
  return polled;
}
