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
  KIB,
  note,
  outcome,
  outdated,
  postMcp,
  responseOf,
  rpc,
  STARTED,
  settledRun,
  startWorker,
  together,
  toolStart,
  toolsCall,
} from "../support/index.js";

const worker = await startWorker();

together("ending", () => {
  it("completes on RUN_FINISHED, with its result and usage", async () => {
    const run = await activeRun(worker);
    const ending = { result: { answer: 42 }, usage: [{ outputTokens: 7 }] };
    assert.partialDeepStrictEqual(await run.append({ ...FINISHED, ...ending }), {
      status: "completed",
      phase: "ended",
      stop: null,
    });
    const record = await run.record();
    assert.partialDeepStrictEqual(record, {
      ...ending,
      lastSeq: 1,
      updatedAt: record.finishedAt,
      bridge: { state: "lingering" },
    });
    assert.equal(record.error, undefined);
    assert.equal(record.bridge.closesAt, record.finishedAt + 3_600_000);
  });

  it("keeps a result over 64 KiB in the log alone", async () => {
    const run = await activeRun(worker);
    const result = "x".repeat(65 * KIB);
    await run.append({ ...FINISHED, result });
    const record = await run.record();
    assert.deepEqual([record.status, record.result], ["completed", undefined]);
    assert.equal((await run.chunks())[1].result, result);
  });

  it("fails on RUN_ERROR, with agent_error unless it has a code", async () => {
    for (const [fields, code] of [
      [{ code: "quota" }, "quota"],
      [{}, "agent_error"],
      [{ code: null }, "agent_error"],
    ]) {
      const run = await activeRun(worker);
      await run.append({ type: "RUN_ERROR", message: "No credit", ...fields });
      assert.equal((await assertFails(run, code)).error.message, "No credit");
    }
  });

  it("takes the outcome from an exit that comes first, and writes the terminal event", async () => {
    for (const [exit, code, pattern] of [
      [{ code: 0 }],
      [{ code: 3 }, "agent_exited", /3/],
      [{ signal: "SIGKILL" }, "agent_exited", /SIGKILL/],
      [{}, "agent_exited", /./],
      [
        { code: 0, error: { code: "setup_timeout", message: "Too slow" } },
        "setup_timeout",
        /^Too slow$/,
      ],
    ]) {
      const run = await activeRun(worker);
      await run.exit(exit);
      const record = await closed(run);
      assert.partialDeepStrictEqual(record, {
        status: code ? "failed" : "completed",
        lastSeq: 1,
        agent: { state: "exited", exit },
      });
      const terminal = (await run.chunks())[1];
      if (code) assert.match(record.error.message, pattern);
      assert.partialDeepStrictEqual(
        terminal,
        code
          ? { type: "RUN_ERROR", code, message: record.error.message }
          : { type: "RUN_FINISHED", runId: run.runId, threadId: run.threadId },
      );
    }
  });

  it("refuses an exit while events are missing, and takes a repeat", async () => {
    const run = await activeRun(worker);
    const gap = await assertRefused(
      run.agent("exit", { body: { code: 0, offset: 2 } }),
      409,
      "offset_gap",
    );
    assert.equal(gap.body.offset, 1);
    assert.equal((await run.append(note(1), 1)).status, "running");
    await run.exit({ code: 0, offset: 2 });
    const record = await run.record();
    await run.exit({ code: 0, offset: 2 });
    await run.exit({ code: 9 });
    assert.deepEqual(await run.record(), record);
  });

  it("keeps what comes after the end as late events, and the outcome stays", async () => {
    const run = await activeRun(worker);
    const failure = { type: "RUN_ERROR", message: "Too late" };
    await run.append([FINISHED, note(1)]);
    const first = outcome(await run.record());
    assert.partialDeepStrictEqual(await run.append([failure, toolStart("c", "Bash")], 3), {
      offset: 5,
      lastSeq: 1,
      status: "completed",
    });
    await assertBridgeWorks(run);
    await run.cancel();
    await run.exit({ code: 1 });
    const record = await run.record();
    assert.deepEqual(outcome(record), first);
    assert.deepEqual([record.lateEvents, record.updatedAt], [3, record.finishedAt]);
    assert.deepEqual(await worker.get(`${run.path}/events?lastSeq=1`), { events: [], more: false });
    assert.deepEqual(await run.chunks(), [STARTED, FINISHED]);
    const all = await run.events({ late: true });
    assert.deepEqual(
      all.map((event) => event.seq),
      [...all.keys()],
    );
    assert.deepEqual(
      all.slice(2, 7).map(({ chunk }) => chunk.name ?? chunk.type),
      ["note", "RUN_ERROR", "TOOL_CALL_START", "runwarden.call", "runwarden.call"],
    );
  });

  it("shuts the log at the agent's exit, but still acknowledges a repeat", async () => {
    const run = await settledRun(worker);
    await assertRefused(run.agent("events?offset=2", { body: note(1) }), 410, "closed");
    await assertRefused(run.agent("events", { body: note(1) }), 410, "closed");
    assert.equal((await run.append([STARTED, FINISHED], 0)).offset, 2);
  });
});

together("cancelling", () => {
  it("asks the agent to stop, keeps its bridge, and aborts at its exit", async () => {
    const run = await activeRun(worker, { timeouts: { grace: "40s" } });
    const reply = await worker.request("POST", `${run.path}/cancel`, {
      body: { reason: "Wrong branch" },
    });
    assert.deepEqual(
      [reply.status, reply.body.phase, reply.body.status],
      [202, "stopping", "running"],
    );
    await run.cancel();
    assert.deepEqual((await run.heartbeat()).stop, { reason: "Wrong branch", graceMs: 40_000 });
    await assertBridgeWorks(run);
    await run.exit({ code: 0 });
    const record = await closed(run);
    assert.deepEqual([record.status, record.error.code], ["aborted", "aborted"]);
    assert.match(record.error.message, /Wrong branch/);
    assert.equal((await run.chunks()).at(-1).type, "RUN_ERROR");
    assert.deepEqual(outcome(await run.cancel()), outcome(record));
  });

  it("aborts on RUN_ERROR, and completes on a RUN_FINISHED that gets in first", async () => {
    for (const [event, status, code] of [
      [{ type: "RUN_ERROR", message: "Killed", code: "x" }, "aborted", "aborted"],
      [FINISHED, "completed"],
    ]) {
      const run = await activeRun(worker);
      await run.cancel();
      await run.append(event);
      const record = await run.record();
      assert.deepEqual([record.status, record.error?.code], [status, code]);
      await assertBridgeWorks(run);
    }
  });

  it("ends the run, its calls, its bridge and its log at once when forced", async () => {
    const run = await activeRun(worker);
    const waiting = run.callTool("publish");
    await run.call("pending");
    assert.partialDeepStrictEqual(await run.cancel({ force: true }), {
      status: "aborted",
      bridge: { state: "closed" },
    });
    assert.ok([410, 422].includes((await waiting).status));
    assert.equal((await run.calls())[0].state, "failed");
    await assertRefused(run.callTool("publish"), 410, "closed", /cancel/i);
    await assertRefused(run.agent("events", { body: note(1) }), 410, "closed");
    assert.ok((await run.heartbeat()).stop);
  });

  it("stops the agent of an ended run, and leaves the outcome", async () => {
    const run = await activeRun(worker);
    await run.append(FINISHED);
    const before = outcome(await run.record());
    assert.deepEqual(outcome(await run.cancel({ reason: "Enough" })), before);
    assert.equal((await run.heartbeat()).stop.reason, "Enough");
    await assertBridgeWorks(run);
    assert.equal((await run.cancel({ force: true })).bridge.state, "closed");
    assert.deepEqual(outcome(await run.record()), before);
  });

  it("names an unknown key, and cancels nothing", async () => {
    const run = await activeRun(worker);
    await assertRefused(
      worker.request("POST", `${run.path}/cancel`, { body: { forced: true } }),
      400,
      "invalid_request",
      /forced/,
    );
    assert.equal((await run.record()).phase, "active");
  });
});

together("the bridge after the end", () => {
  it("closes when linger passes with no contact, and the log stays open", async () => {
    const run = await activeRun(worker, { timeouts: { linger: "1s" } });
    await run.append(FINISHED);
    await closed(run);
    const { result } = await responseOf(postMcp(run, toolsCall("publish")));
    assert.equal(result.isError, true);
    assert.match(result.content[0].text, /closed/);
    for (const method of ["ping", "tools/list"])
      assert.equal((await postMcp(run, rpc(method))).status, 200);
    await run.append(note("last words"));
    assert.partialDeepStrictEqual(await run.record(), {
      lateEvents: 1,
      bridge: { state: "closed" },
    });
  });

  for (const [contact, act] of Object.entries({
    heartbeats: (run) => run.heartbeat(),
    "late events": (run) => run.append(note(1)),
    "bridge requests": (run) => postMcp(run, rpc("ping")),
  })) {
    it(`lingers for longer when ${contact} come`, async () => {
      const run = await activeRun(worker, { timeouts: { linger: "1h" } });
      await run.append(FINISHED);
      const before = await run.record();
      await outdated(before);
      await act(run);
      assertAtLeast((await run.record()).bridge.closesAt, before.bridge.closesAt + 1);
      await assertBridgeWorks(run);
    });
  }
});
