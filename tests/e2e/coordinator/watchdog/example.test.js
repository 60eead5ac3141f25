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
