// What is timed by constants that no setting scales down. It all waits at once.

import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertAtLeast,
  assertBridgeWorks,
  assertFails,
  assertRefused,
  closed,
  FINISHED,
  inPhase,
  named,
  ndjson,
  newClient,
  note,
  repeat,
  respond,
  STATELESS,
  sdkClient,
  sseTail,
  startReceiver,
  startWorker,
  together,
  until,
} from "../support/index.js";

const server = await startReceiver(({ body }, response) => {
  // This plays a tool that is slower than a client's limit on a request.
  if (body.name === "slow") setTimeout(() => respond(response, 200, { result: "at last" }), 75_000);
});
const worker = await startWorker({ services: { TOOLS: server } });
const STOP_WINDOW = 21_000;

together("long waits", () => {
  it("deliver a 75 s tool to a client whose 60 s limit resets on progress", async (t) => {
    const run = await activeRun(worker, { tools: [{ name: "slow" }] });
    const client = await sdkClient(run, t);
    const progress = [];
    const result = await client.callTool({ name: "slow", arguments: {} }, undefined, {
      timeout: 60_000,
      resetTimeoutOnProgress: true,
      onprogress: (update) => progress.push(update.progress),
    });
    assert.equal(result.content[0].text, "at last");
    assertAtLeast(progress.length, 5);
    assert.ok(progress.every((value, i) => i === 0 || value > progress[i - 1]));
  });

  it("deliver it in the stateless revision too", async (t) => {
    const client = await newClient(await activeRun(worker, { tools: [{ name: "slow" }] }), t, {
      pin: STATELESS,
    });
    const result = await client.callTool(
      { name: "slow", arguments: {} },
      { timeout: 60_000, resetTimeoutOnProgress: true, onprogress() {} },
    );
    assert.equal(result.content[0].text, "at last");
  });

  it("fail an HTTP tool that has not replied in 100 s", async () => {
    const run = await activeRun(worker, { tools: [{ name: "mute" }] });
    await assertRefused(run.callTool("mute"), 422, "tool_failed", /100/);
    const [running, failed] = await named(run, "runwarden.call");
    assertAtLeast(failed.at, running.at + 100_000);
  });

  it("refuse a body that never ends", async () => {
    const run = await activeRun(worker);
    const body = new ReadableStream({
      start: (stream) => stream.enqueue(Buffer.from(ndjson([FINISHED]))),
    });
    await assertRefused(run.agent("events", { body }), 408, "request_timeout");
    assert.equal((await run.record()).lastSeq, 0);
  });

  it("keep a quiet SSE tail open with comments", async () => {
    const run = await activeRun(worker);
    const tail = await sseTail(run);
    await until(() => tail.comments >= 3, { timeout: 90_000 });
    await run.exit();
    assert.equal(await tail.ended(), "ended");
    assert.deepEqual(tail.seqs(), [0, 1]);
  });

  it("abort a cancelled run after the stop window, close its bridge and keep its log open", async () => {
    const run = await activeRun(worker, { timeouts: { grace: "1s" } });
    const cancelled = Date.now();
    await run.cancel();
    const record = await repeat(() => Promise.all([run.heartbeat(), run.cancel()]), closed(run));
    assert.equal(record.status, "aborted");
    assertAtLeast(record.finishedAt, cancelled + STOP_WINDOW);
    await run.append(note("last words"));
    assert.equal((await run.record()).lateEvents, 1);
  });

  it("close the bridge of an ended run a stop window after a cancel", async () => {
    const run = await activeRun(worker, { timeouts: { grace: "1s" } });
    await run.append(FINISHED);
    const cancelled = Date.now();
    await run.cancel();
    assert.equal((await repeat(() => run.heartbeat(), closed(run))).status, "completed");
    assertAtLeast(Date.now(), cancelled + STOP_WINDOW);
  });

  it("start the next run after a stalled agent's stop window, and leave it its bridge", async () => {
    const run = await activeRun(worker, {
      timeouts: { stall: "1s", warning: "200ms", grace: "1s" },
    });
    const next = await worker.createRun({ threadId: run.threadId });
    const { finishedAt } = await assertFails(run, "stalled");
    const { watchdog } = await inPhase(next, "starting");
    assertAtLeast(watchdog.deadline - 300_000, finishedAt + STOP_WINDOW);
    await assertBridgeWorks(run);
  });
});
