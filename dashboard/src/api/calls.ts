import type { Call } from "runwarden";
import type { Client } from "./client.ts";

/** Reads some of a run's calls, in whatever state they are. */
export async function readCalls(
  client: Client,
  runId: string,
  callIds: string[],
): Promise<Map<string, Call>> {
  // No route gives one call. An id ends in the call's number and a cursor is the number to read on
  // from, so this skips the earlier calls, which can be a gigabyte.
  const first = Math.min(...callIds.map((id) => Number(id.split("_").at(-1))));
  const found = new Map<string, Call>();
  let cursor: string | null = String(first - 1);
  while (cursor !== null && found.size < new Set(callIds).size) {
    const page: { calls: Call[]; cursor: string | null } = await client
      .run(runId)
      .calls({ cursor });
    for (const call of page.calls) if (callIds.includes(call.callId)) found.set(call.callId, call);
    cursor = page.cursor;
  }
  return found;
}
