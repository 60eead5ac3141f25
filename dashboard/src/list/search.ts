// The index has no search. So a search asks for the thread and the owner of exactly that name, and
// looks through the recent runs and those that this tab has listed for anything else.
import type { RunFilter, Summary } from "runwarden";
import { asApiError, type Client, type TimedPage } from "../api/client.ts";
import { shortId } from "../model/format.ts";
import { unquoted } from "./reference.ts";

export const RECENT_RUNS = 1000;
const MOST_SHOWN = 50;
const LONGEST_NAME = 256;

export interface Found extends TimedPage {
  /** Whether more runs matched than are shown. */
  hasMore: boolean;
}

const listed = new Map<string, string>();

/** Lets a search find these runs by the short id on their rows, however old they are. */
export function noteListed(runs: Summary[]): void {
  for (const { runId } of runs) listed.set(shortId(runId), runId);
}

async function summaries(client: Client, runId: string, signal: AbortSignal): Promise<Summary[]> {
  try {
    const record = await client.run(runId).record({ signal });
    return [{ ...record, warned: record.watchdog.warned }];
  } catch (error) {
    if (asApiError(error).status === 404) return [];
    throw error;
  }
}

export async function search(
  client: Client,
  text: string,
  filter: RunFilter,
  signal: AbortSignal,
): Promise<Found> {
  const part = (unquoted(text) || text).toLowerCase();
  const names = [...new Set([text, unquoted(text)])].filter(
    (name) => name && new TextEncoder().encode(name).length <= LONGEST_NAME,
  );
  const exact = names.flatMap((name) => [{ threadId: name }, { owner: name }]);
  const [recent, ...named] = await Promise.all([
    client.timedPage({ ...filter, limit: RECENT_RUNS }, signal),
    ...exact.map((name) => client.listRuns({ ...filter, ...name }, { signal })),
  ]);

  // A few letters are in nearly every id, and would bury the titles and names that have them.
  const couldBeId = part.length >= 6;
  const matches = ({ runId, title, threadId, owner }: Summary): boolean =>
    [couldBeId ? runId : "", title, threadId, owner].some((it) => it?.toLowerCase().includes(part));
  const runs = [...named.flatMap((page) => page.runs), ...recent.runs.filter(matches)];

  const known = Object.keys(filter).length === 0 && listed.get(part);
  if (known && !runs.some(({ runId }) => runId === known)) {
    runs.unshift(...(await summaries(client, known, signal)));
  }
  const distinct = [...new Map(runs.map((run) => [run.runId, run])).values()];
  const hasMore = distinct.length > MOST_SHOWN || named.some((page) => page.cursor);
  return { runs: distinct.slice(0, MOST_SHOWN), cursor: null, now: recent.now, hasMore };
}
