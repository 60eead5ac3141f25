import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertAtLeast,
  assertBridgeWorks,
  assertFails,
  controlStalls,
  FINISHED,
  inPhase,
  note,
  outcome,
  postMcp,
  repeat,
  rpc,
  STARTED,
  sdkClient,
  socketTail,
  sseTail,
  startWorker,
  together,
  toolResult,
  toolStart,
  unique,
  warned,
  warnings,
} from "../support/index.js";

const worker = await startWorker();
const QUICK = { stall: "1s", warning: "500ms" };

/** One warning on time, then the failure no sooner than `warning` after it. */
async function assertWarnedThenFailed(run, clock, code, due) {
  const record = await assertFails(run, code);
  const [warning, ...others] = await warnings(run);
  assert.deepEqual([warning.clock, warning.code, others], [clock, code, []]);
  assertAtLeast(warning.at, due);
  assertAtLeast(warning.deadline, warning.at + 500);
  assertAtLeast(record.finishedAt, warning.deadline);
  assert.partialDeepStrictEqual((await run.chunks())[record.lastSeq], {
    type: "RUN_ERROR",
    ...record.error,
  });
  return record;
}

together("quiet is not dead", () => {
  it("lets a silent tool call outlast three stall windows, while viewers watch", async () => {
    const run = await worker.createRun({ timeouts: QUICK });
    const tails = [await socketTail(run), await sseTail(run)];
    await run.append([
      STARTED,
      toolStart("c1", "Bash"),
      { type: "TOOL_CALL_END", toolCallId: "c1" },
    ]);
    for (let window = 0; window < 3; window++) await controlStalls(run);
    assert.equal((await run.append([toolResult("c1"), FINISHED])).status, "completed");
    assert.deepEqual(await warnings(run), []);
    await Promise.all(tails.map((tail) => tail.ended()));
  });

  it("knows that a tool is still open after thousands of others have opened and closed", async () => {
    const run = await activeRun(worker);
    const ids = Array.from({ length: 3000 }, (_, i) => `${"c".repeat(300)}${i}`);
    await run.append(ids.map((id) => toolStart(id, "Read")));
    await run.append(ids.slice(0, -1).map(toolResult));
    assert.equal((await run.record()).watchdog.clock, "tool");
    await run.append(toolResult(ids.at(-1)));
    assert.equal((await run.record()).watchdog.clock, "stall");
  });
});

together("a clock that runs out warns, then fails the run", () => {
  it("connect", async () => {
    const run = await worker.createRun({ timeouts: { connect: "1s", warning: "500ms" } });
    await assertWarnedThenFailed(
      run,
      "connect",
      "connect_timeout",
      (await run.record()).startedAt + 1000,
    );
    assert.equal((await run.heartbeat()).stop.reason, "connect_timeout");
  });

  it("stall, though heartbeats go on", async () => {
    const run = await activeRun(worker, { timeouts: QUICK });
    const due = (await run.events())[0].at + 1000;
    await repeat(() => run.heartbeat(), assertWarnedThenFailed(run, "stall", "stalled", due));
    assert.deepEqual((await run.heartbeat()).stop, { reason: "stalled", graceMs: 30_000 });
  });

  it("tool, naming the tool, though heartbeats go on", async () => {
    const run = await worker.createRun({ timeouts: { ...QUICK, tool: "2s" } });
    await run.append(toolStart("c1", "Bash"));
    const due = (await run.events())[0].at + 2000;
    const record = await repeat(
      () => run.heartbeat(),
      assertWarnedThenFailed(run, "tool", "tool_timeout", due),
    );
    assert.match(record.error.message, /Bash/);
  });

  it("heartbeat, though a tool is open and a call waits", async () => {
    const run = await activeRun(worker);
    await run.append(toolStart("c1", "Bash"));
    const reply = run.callTool("publish");
    await run.call("pending");
    await run.heartbeat();
    const { agent } = await run.patch({ timeouts: { heartbeat: "1s", warning: "500ms" } });
    const record = await assertWarnedThenFailed(
      run,
      "heartbeat",
      "agent_lost",
      agent.lastSeenAt + 1000,
    );
    assert.equal(record.agent.state, "lost");
    await run.cancel({ force: true });
    await reply;
  });

  it("run, though events go on and onStall is warn", async () => {
    const run = await activeRun(worker, {
      timeouts: { run: "1s", warning: "500ms" },
      onStall: "warn",
    });
    const due = (await run.record()).startedAt + 1000;
    await repeat(() => run.append(note(1)), assertWarnedThenFailed(run, "run", "run_timeout", due));
    assert.equal((await run.heartbeat()).stop.reason, "run_timeout");
  });

  it("one that was shortened on a live run, with no traffic", async () => {
    const run = await activeRun(worker);
    const tail = await socketTail(run);
    const { updatedAt } = await run.patch({ timeouts: QUICK });
    await tail.ended();
    await assertWarnedThenFailed(run, "stall", "stalled", updatedAt + 1000);
  });

  it("each run of a thread by its own clock", async () => {
    const threadId = unique();
    const start = (stall) =>
      activeRun(worker, { threadId, ifBusy: "parallel", timeouts: { ...QUICK, stall } });
    const [slow, never, quick] = [await start("3s"), await start("none"), await start("1s")];
    for (const [run, limit] of [
      [quick, 1000],
      [slow, 3000],
    ]) {
      await assertWarnedThenFailed(run, "stall", "stalled", (await run.events())[0].at + limit);
    }
    assert.equal((await never.record()).status, "running");
  });
});

together("an agent that the watchdog gave up on", () => {
  for (const [onStall, stop] of [
    ["stop", "stalled"],
    ["detach", undefined],
  ]) {
    it(`still publishes on the same MCP connection, and its last message is kept (${onStall})`, async (t) => {
      const run = await activeRun(worker, { onStall });
      const client = await sdkClient(run, t);
      await run.patch({ timeouts: QUICK });
      const failed = await assertFails(run, "stalled");
      const result = client.callTool({ name: "publish", arguments: {} });
      await run.answer((await run.call("pending")).callId, { result: "published" });
      assert.deepEqual((await result).content, [{ type: "text", text: "published" }]);
      assert.equal((await run.append([note("Done"), FINISHED])).stop?.reason, stop);
      assert.deepEqual((await run.chunks({ late: true })).slice(-2), [note("Done"), FINISHED]);
      const record = await run.record();
      assert.deepEqual([outcome(record), record.lateEvents], [outcome(failed), 2]);
    });
  }

  it("is still missed while a stall warning stands under onStall warn", async () => {
    const run = await activeRun(worker, {
      timeouts: { ...QUICK, heartbeat: "3s" },
      onStall: "warn",
    });
    await run.heartbeat();
    await assertFails(run, "agent_lost");
  });

  it("is lost from the heartbeat warning until its next contact", async () => {
    const run = await activeRun(worker, { timeouts: { heartbeat: "3s" } });
    await run.append({ type: "CUSTOM", name: "supervisor.stage", value: {} });
    assert.equal((await warned(run)).agent.state, "lost");
    await postMcp(run, rpc("ping"));
    assert.partialDeepStrictEqual(await run.record(), {
      agent: { state: "alive" },
      watchdog: { warned: false },
    });
  });

  for (const replaced of [false, true]) {
    it(
      replaced
        ? "is stopped if it returns after the next run started"
        : "may finish if it was lost and returns",
      async () => {
        const run = await activeRun(worker, { timeouts: { heartbeat: "500ms", warning: "200ms" } });
        await run.heartbeat();
        await assertFails(run, "agent_lost");
        if (replaced) await inPhase(await worker.createRun({ threadId: run.threadId }), "starting");
        assert.equal((await run.append(note("back"))).stop !== null, replaced);
        await assertBridgeWorks(run);
        assert.partialDeepStrictEqual(await run.record(), {
          lateEvents: 1,
          agent: { state: "alive" },
        });
      },
    );
  }
});
