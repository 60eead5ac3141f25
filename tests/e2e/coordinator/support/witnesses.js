// A test that something does not happen waits for one of these, which shows that it had its chance.

import assert from "node:assert/strict";
import { copyFileSync, existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { activeRun, assertFails, closed, FINISHED, OWN_TABLES, until } from "./index.js";
import { postMcp, toolsCall } from "./mcp.js";

/** Waits until the clock, which the Worker shares, is past a time such as a record's deadline. */
export const passed = (time) => until(() => Date.now() > time, { interval: 5 });

/** Waits until a change to the run's times would give other values than this record has. */
export const outdated = ({ updatedAt, agent }) =>
  passed(Math.max(updatedAt, agent.lastSeenAt ?? 0));

/** What makes a new run start at once in the thread of `run`, and so share its alarm and outbox. */
export const beside = (run) => ({ threadId: run.threadId, ifBusy: "parallel" });

/** A silent run with the same limits as `run` starts beside it, and is failed. */
export async function controlStalls(run) {
  const { timeouts } = await run.record();
  await assertFails(await activeRun(run.api, { ...beside(run), timeouts }), "stalled");
}

/** A run with these limits ends in another thread, makes no contact, and loses its bridge. */
export async function controlCloses(worker, timeouts) {
  const control = await activeRun(worker, { timeouts, launch: false });
  await control.append(FINISHED);
  await closed(control);
}

/** A caller beside `run` hangs up, and the coordinator gives its call up for that reason. */
export async function controlHangsUp(run) {
  const control = await activeRun(run.api, beside(run));
  const response = await postMcp(control, toolsCall("publish"), { how: "open" });
  await response.body.cancel();
  await assertAbandoned(control);
}

/** The run's waiting call ends only because its caller stays away for the stall limit. */
export async function assertAbandoned(run) {
  await run.patch({ timeouts: { stall: "500ms" } });
  assert.match((await run.call("failed")).error, /nobody was connected/);
}

/** Waits until every thread has erased its tables, while the Worker goes on running. */
export const erased = (worker) =>
  until(() => worker.objects().every((id) => isErased(worker.file(id))), { interval: 200 });

/** Reads a copy, because workerd expects to be alone with its database. */
function isErased(file) {
  const folder = mkdtempSync(join(tmpdir(), "runwarden-copy-"));
  const copy = join(folder, "copy.sqlite");
  try {
    if (existsSync(`${file}-wal`)) copyFileSync(`${file}-wal`, `${copy}-wal`);
    copyFileSync(file, copy);
    using database = new DatabaseSync(copy);
    return database.prepare(OWN_TABLES).all().length === 0;
  } catch (error) {
    // A copy that was made in the middle of a write may be incomplete.
    if (["ENOENT", "ERR_SQLITE_ERROR"].includes(error.code)) return false;
    throw error;
  } finally {
    rmSync(folder, { recursive: true });
  }
}
