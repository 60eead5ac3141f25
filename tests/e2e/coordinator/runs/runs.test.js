import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertAtLeast,
  assertRefused,
  check,
  FINISHED,
  keyed,
  note,
  outdated,
  postMcp,
  Run,
  rpc,
  STARTED,
  settledRun,
  startWorker,
  together,
  toolResult,
  toolStart,
  unique,
  until,
} from "../support/index.js";

const worker = await startWorker();
const create = (body, options) => worker.request("POST", "/runs", { body, ...options });

together("creating a run", () => {
  it("needs no body", async () => {
    const { status, body } = await create();
    assert.equal(status, 202);
    assert.match(body.runId, /^[\w.~-]+$/);
    assert.equal(body.agentUrl, `${worker.url}/_agent/${body.runId}`);
    assert.equal(body.bridgeUrl, `${worker.url}/_bridge/${body.runId}`);
    assert.equal(new Set([body.agentToken, body.bridgeToken, body.viewerToken]).size, 3);
    assert.notEqual((await create()).body.threadId, body.threadId);
  });

  it("starts with a record that shows the connect clock and no token", async () => {
    const before = Date.now();
    const run = await worker.createRun({ metadata: { repo: "a/b" } });
    const { body: record, text } = await worker.request("GET", `${run.path}?threadId=ignored`);
    assert.partialDeepStrictEqual(record, {
      runId: run.runId,
      threadId: run.threadId,
      status: "running",
      phase: "starting",
      lastSeq: -1,
      metadata: { repo: "a/b" },
      onStall: "stop",
      lateEvents: 0,
      waitingCalls: 0,
      agent: { state: "unknown" },
      bridge: { state: "open" },
    });
    assert.deepEqual(record.watchdog, {
      clock: "connect",
      deadline: record.startedAt + 300_000,
      warned: false,
      open: [],
      clocks: [{ clock: "connect", since: record.startedAt, deadline: record.startedAt + 300_000 }],
    });
    assertAtLeast(record.startedAt, before - 1000);
    for (const token of [run.agentToken, run.bridgeToken, run.viewerToken])
      assert.ok(!text.includes(token));
  });

  it("gives the agent its messages, which is not contact", async () => {
    const messages = [{ id: "1", role: "user", content: "Fix the 🐛" }];
    const run = await worker.createRun({ messages });
    const { body } = await worker.request("GET", `/_agent/${run.runId}`, { token: run.agentToken });
    // A title that is made from private messages is only in what the app reads.
    const { title, ...record } = await run.record();
    assert.equal(title, "Fix the 🐛");
    assert.deepEqual(body, { run: record, messages, files: true });
    assert.equal(body.run.phase, "starting");
  });

  it("tells the agent the names of its host tools", async () => {
    const run = await worker.createRun({ tools: [{ name: "publish" }] });
    const { body } = await worker.request("GET", `/_agent/${run.runId}`, { token: run.agentToken });
    assert.deepEqual(body.tools, ["publish"]);
  });

  it("keeps any text as a thread id", async () => {
    for (const threadId of [
      "a/b?c=d&e#f%20+",
      "'; DROP TABLE runs; --",
      "日本語 🧵",
      "a\r\nb\0c",
      "..",
    ]) {
      const run = await worker.createRun({ threadId });
      assert.match(run.runId, /^[\w.~-]+$/);
      assert.equal((await run.record()).threadId, threadId);
      const { runs } = await worker.get(`/runs?${new URLSearchParams({ threadId })}`);
      assert.deepEqual(
        runs.map((summary) => summary.runId),
        [run.runId],
      );
    }
  });

  it("names what is wrong with a request, and creates nothing", async () => {
    const threadId = unique();
    for (const [body, pattern] of [
      [{ timeout: "5m" }, /timeout/],
      [{ timeouts: { stal: "5m" } }, /stal/],
      ...[0, "0", "0s", "-5m", 300, "300", "soon", true].map((stall) => [
        { timeouts: { stall } },
        /stall.*"90s"/,
      ]),
      ...["warning", "grace", "linger"].map((name) => [
        { timeouts: { [name]: "none" } },
        new RegExp(name),
      ]),
      [{ onStall: "ignore" }, /onStall/],
      [{ ifBusy: "wait" }, /ifBusy/],
      [{ launch: "yes" }, /launch/],
      [{ threadId: 7 }, /threadId/],
      [{ messages: "hello" }, /messages/],
      [{ metadata: [] }, /metadata/],
      [{ tools: [{}] }, /name/],
      [{ tools: [{ name: "has space" }] }, /name/],
      [{ tools: [{ name: "twice" }, { name: "twice" }] }, /twice/],
      [{ tools: [{ name: "a", url: "http://127.0.0.1:9/" }] }, /url/],
      [{ tools: [{ name: "a", inputSchema: "object" }] }, /inputSchema/],
      [{ tools: [{ name: "a", via: "http" }] }, /TOOLS/],
    ]) {
      await assertRefused(create({ threadId, ...body }), 400, "invalid_request", pattern);
    }
    for (const body of ["{", "[]", '"text"', "{} {}", new Uint8Array([0x7b, 0xff, 0x7d])]) {
      await assertRefused(create(body), 400, "invalid_request");
    }
    assert.deepEqual((await worker.get(`/runs?threadId=${threadId}`)).runs, []);
  });

  it("reads every spelling of a limit", async () => {
    const timeouts = {
      warning: "500ms",
      heartbeat: "90s",
      tool: "1h 30m",
      stall: "5 minutes",
      connect: "none",
    };
    const record = await (await worker.createRun({ timeouts })).record();
    assert.partialDeepStrictEqual(record.timeouts, { ...timeouts, tool: "90m", stall: "5m" });
  });

  for (const threadId of [unique(), undefined]) {
    it(`makes one run of a retried request, ${threadId ? "with" : "without"} a thread id`, async () => {
      const [body, key] = [{ threadId, metadata: { n: 1 } }, keyed(unique())];
      const replies = await Promise.all([1, 2, 3, 4].map(() => create(body, key)));
      for (const reply of replies)
        assert.deepEqual([reply.status, reply.body], [202, replies[0].body]);
      const run = new Run(worker, replies[0].body);
      await run.exit();
      assert.deepEqual((await create(body, key)).body, replies[0].body);
      await assertRefused(
        create({ ...body, metadata: { n: 2 } }, key),
        409,
        "idempotency_conflict",
      );
      assert.equal((await worker.get(`/runs?threadId=${run.threadId}`)).runs.length, 1);
      assert.notEqual((await create(body, keyed(unique()))).body.runId, run.runId);
    });
  }

  it("answers a retry with its run, even where a busy thread would refuse it", async () => {
    const [body, key] = [{ threadId: unique(), ifBusy: "reject" }, keyed(unique())];
    assert.deepEqual(await check(create(body, key)), await check(create(body, key)));
  });
});

together("the record", () => {
  it("moves updatedAt on activity, and lastSeenAt on contact", async () => {
    const run = await worker.createRun();
    const moves = async (action) => {
      const before = await run.record();
      await outdated(before);
      await action();
      const after = await run.record();
      return [
        after.updatedAt > before.updatedAt,
        after.agent.lastSeenAt !== before.agent.lastSeenAt,
      ];
    };
    for (const [action, expected] of [
      [() => run.append(STARTED, 0), [true, true]],
      [() => postMcp(run, rpc("ping")), [true, true]],
      [() => postMcp(run, rpc("tools/list")), [true, true]],
      [() => run.callTool("absent"), [true, true]],
      [() => run.heartbeat(), [false, true]],
      [() => run.append(STARTED, 0), [false, true]],
      [() => run.append({ type: "CUSTOM", name: "supervisor.warning", value: {} }), [false, true]],
      [() => run.events(), [false, false]],
      [() => run.patch({ timeouts: { stall: "9m" } }), [false, false]],
      [() => run.agent("events", { token: "wrong", body: note(1) }), [false, false]],
      [() => postMcp(run, rpc("ping"), { token: "wrong" }), [false, false]],
    ]) {
      assert.deepEqual(await moves(action), expected, String(action));
    }
  });

  it("lists what is open, from a start until its result", async () => {
    const run = await activeRun(worker);
    const after = async (...events) => {
      await run.append(events);
      const { clock, open } = (await run.record()).watchdog;
      return [clock, ...open.map(({ kind, id, name }) => `${kind} ${id} ${name}`)];
    };
    const chunk = { type: "TOOL_CALL_CHUNK", toolCallId: "c2", toolCallName: "Read", delta: "{" };
    assert.deepEqual(
      await after(toolStart("c1", "Bash"), { type: "TOOL_CALL_END", toolCallId: "c1" }),
      ["tool", "tool c1 Bash"],
    );
    assert.deepEqual(await after(chunk, chunk, { type: "STEP_STARTED", stepName: "c1" }), [
      "tool",
      "tool c1 Bash",
      "tool c2 Read",
      "step c1 c1",
    ]);
    assert.deepEqual(await after(toolResult("c1"), toolResult("c2"), toolResult("absent")), [
      "tool",
      "step c1 c1",
    ]);
    assert.deepEqual(await after({ type: "STEP_FINISHED", stepName: "c1" }), ["stall"]);
  });

  it("keeps a clock's origin when its limit changes, and never has tool under stall", async () => {
    const run = await activeRun(worker);
    const left = ({ watchdog, updatedAt }) => [watchdog.clock, watchdog.deadline - updatedAt];
    await outdated(await run.record());
    assert.deepEqual(left(await run.patch({ timeouts: { stall: "20m", tool: "1m" } })), [
      "stall",
      1_200_000,
    ]);
    await run.append(toolStart("c1", "Bash"));
    assert.deepEqual(left(await run.record()), ["tool", 1_200_000]);
    assert.equal((await run.patch({ timeouts: { stall: "none" } })).watchdog.deadline, null);
  });

  it("refuses a bad change whole, and any change once the run has ended", async () => {
    const run = await activeRun(worker);
    const patch = (body) => worker.request("PATCH", run.path, { body });
    await assertRefused(patch({ metadata: {} }), 400, "invalid_request", /metadata/);
    await assertRefused(
      patch({ timeouts: { stall: "9m", linger: "none" } }),
      400,
      "invalid_request",
      /linger/,
    );
    assert.equal((await run.record()).timeouts.stall, "5m");
    await run.append(FINISHED);
    await assertRefused(patch({ timeouts: { stall: "9m" } }), 409, "ended");
  });
});

together("deleting a run", () => {
  it("waits until the run has ended and its bridge has closed, and spares its thread", async () => {
    const kept = await settledRun(worker);
    const run = await activeRun(worker, { threadId: kept.threadId });
    const remove = () => worker.request("DELETE", run.path);
    await assertRefused(remove(), 409, "not_settled");
    await run.append(FINISHED);
    await assertRefused(remove(), 409, "not_settled");
    await run.exit();
    await until(async () => (await remove()).status === 204);
    await assertRefused(worker.request("GET", run.path), 404, "not_found");
    await assertRefused(run.agent("heartbeat"), 401, "unauthorized");
    assert.deepEqual(await kept.chunks(), [STARTED, FINISHED]);
    const next = await activeRun(worker, { threadId: kept.threadId });
    assert.notEqual(next.runId, run.runId);
    assert.deepEqual(await next.chunks(), [STARTED]);
  });
});
