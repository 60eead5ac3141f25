// A user's Worker crate must behave as before once it is compiled against the current library.
// The same tests run on the released build, which shows what "before" was.

import assert from "node:assert/strict";
import { it } from "node:test";
import { startWorker, startWorkers, together } from "../e2e/cli/support/index.js";
import { CURRENT, RELEASED } from "./builds.js";

const BUILDS = {
  "the released example with the released library": RELEASED.example,
  "the released example with the current library": CURRENT.example,
};
const timeouts = { stall: "500ms", warning: "200ms" };

async function stallingRun(worker, metadata = {}) {
  const run = await worker.createRun({ timeouts, metadata });
  await run.append({ type: "RUN_STARTED" });
  return run;
}

const extended = (run) => run.until(({ watchdog }) => watchdog.deadline > Date.now() + 3_000_000);

const workers = await startWorkers(BUILDS, (build) => ({ build }));

for (const [name, worker] of Object.entries(workers)) {
  together(name, () => {
    it("rewords the error of a stalled run", async () => {
      const { error } = await (await stallingRun(worker)).ended();
      assert.equal(error.code, "stalled");
      assert.match(error.message, /; see the runbook$/);
    });

    it("fails a stalled run whose agent could have been interrupted", async () => {
      const run = await worker.createRun({ timeouts });
      await run.agent("heartbeat", { headers: { "runwarden-can": "message, interrupt" } });
      const { error, nudgesUsed = 0 } = await run.ended();
      assert.match(error.message, /; see the runbook$/);
      assert.equal(nudgesUsed, 0);
    });

    it("gives an overnight run another hour", async () => {
      const run = await stallingRun(worker, { overnight: true });
      await extended(run);
      assert.equal((await run.append({ type: "RUN_FINISHED" })).status, "completed");
    });

    it("executes its Rust tool, and reports that tool's error", async () => {
      const run = await worker.createRun();
      assert.equal((await run.callTool("word_count", { text: "one two three" })).body.result, 3);
      const { status, body } = await run.callTool("word_count", { text: 7 });
      assert.deepEqual([status, body.code], [422, "tool_failed"]);
      assert.match(body.error, /`text` must be a string/);
    });
  });
}

it("an extension that the released build granted lasts through the upgrade", async (t) => {
  const worker = await startWorker({ build: RELEASED.example }, t);
  const run = await stallingRun(worker, { overnight: true });
  const before = await extended(run);
  await worker.restart({ build: CURRENT.example });
  assert.partialDeepStrictEqual(await run.record(), {
    status: "running",
    watchdog: { warned: false, deadline: before.watchdog.deadline },
  });
});
