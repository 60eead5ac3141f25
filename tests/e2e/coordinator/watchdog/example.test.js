// scripts/test-package runs this too, on the same source built outside the checkout.

import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertFails,
  assertRefused,
  FINISHED,
  postMcp,
  responseOf,
  startWorker,
  together,
  toolsCall,
} from "../support/index.js";

const worker = await startWorker({
  build: process.env.EXAMPLE_BUILD ?? "examples/custom-watchdog/build",
});
const timeouts = { stall: "500ms", warning: "200ms" };

together("examples/custom-watchdog", () => {
  it("rewords the error of a stalled run", async () => {
    const record = await assertFails(await activeRun(worker, { timeouts }), "stalled");
    assert.match(record.error.message, /see the runbook$/);
  });

  it("gives an overnight run another hour, and it completes", async () => {
    const run = await activeRun(worker, { timeouts, metadata: { overnight: true } });
    await run.until(({ watchdog }) => watchdog.deadline > Date.now() + 3_000_000);
    assert.equal((await run.append(FINISHED)).status, "completed");
  });

  it("extends a quiet command that is busy, and interrupts one that is idle", async () => {
    const quiet = async (busy) => {
      const run = await worker.createRun({ timeouts: { stall: "2s", tool: "2s", warning: "2s" } });
      const body = [
        { type: "TOOL_CALL_START", toolCallId: "c", toolCallName: "Bash" },
        { type: "CUSTOM", name: "supervisor.processes", value: { busy } },
      ];
      await run.agent("events", { body, headers: { "runwarden-can": "message, interrupt" } });
      return run;
    };
    const [busy, idle] = await Promise.all([quiet(true), quiet(false)]);
    const extended = await busy.until(({ watchdog }) => watchdog.deadline > Date.now() + 500_000);
    assert.equal(extended.nudgesUsed, 0);
    assert.equal((await assertFails(idle, "tool_timeout")).nudgesUsed, 1);
  });

  it("offers its Rust tool", async () => {
    const run = await worker.createRun();
    const { result } = await responseOf(
      postMcp(run, toolsCall("word_count", { text: "one two three" })),
    );
    assert.equal(result.content[0].text, "3");
    await assertRefused(
      run.callTool("word_count", { text: 7 }),
      422,
      "tool_failed",
      /must be a string/,
    );
  });
});
