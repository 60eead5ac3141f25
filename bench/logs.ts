import type { Run } from "../tests/e2e/support/index.ts";
import { append } from "./client.ts";
import { batch } from "./events.ts";

export const BATCH = 500;
export const FINISHED = '{"type":"RUN_FINISHED"}';

/** Appends `count` events, a multiple of `BATCH`, over HTTP. */
export async function fill(run: Run, count: number): Promise<void> {
  const body = Buffer.from(batch(BATCH));
  for (let sent = 0; sent < count; sent += BATCH) await append(run, body);
}
