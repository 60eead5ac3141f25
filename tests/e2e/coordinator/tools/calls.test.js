import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertAtLeast,
  assertFails,
  assertRefused,
  controlHangsUp,
  keyed,
  named,
  notes,
  PUBLISH,
  postMcp,
  responseOf,
  startWorker,
  together,
  toolsCall,
  unique,
} from "../support/index.js";

const worker = await startWorker();
const GUARDED = { tools: [{ ...PUBLISH, approval: true }] };
const states = async (run) => (await named(run, "runwarden.call")).map((event) => event.state);
const answer = (run, callId, body) =>
  worker.request("POST", `${run.path}/calls/${callId}`, { body });

together("a tool that the app answers", () => {
  it("waits for the answer, and logs each change", async () => {
    const run = await activeRun(worker, { tools: [{ name: "publish" }] });
    const reply = run.callTool("publish", { branch: "main" });
    const call = await run.call("pending");
    assert.partialDeepStrictEqual(call, { name: "publish", args: { branch: "main" } });
    assert.partialDeepStrictEqual(await run.record(), {
      waitingCalls: 1,
      watchdog: { deadline: null },
    });
    await run.answer(call.callId, { result: { url: "u" } });
    assert.deepEqual((await reply).body, { result: { url: "u" } });
    const { deadline, ...lasting } = call;
    assert.equal(deadline - call.createdAt, 24 * 3_600_000);
    assert.deepEqual(await run.calls(), [{ ...lasting, state: "done", result: { url: "u" } }]);
    assert.deepEqual(
      (await run.chunks()).slice(1).map((chunk) => chunk.value),
      ["pending", "done"].map((state) => ({ callId: call.callId, name: "publish", state })),
    );
    assert.equal((await run.record()).waitingCalls, 0);
    await assertRefused(answer(run, call.callId, { result: 2 }), 409, "not_waiting");
  });

  it("keeps 64-bit numbers in arguments and results", async () => {
    const run = await activeRun(worker);
    const reply = run.callTool(
      "",
      {},
      { body: '{"name":"publish","args":{"id":9007199254740993}}' },
    );
    await run.answer((await run.call("pending")).callId, '{"result":18446744073709551615}');
    assert.match((await reply).text, /18446744073709551615/);
    assert.match((await worker.request("GET", `${run.path}/calls`)).text, /9007199254740993/);
  });

  it("fails with the app's error, and the run goes on", async () => {
    const run = await activeRun(worker);
    const reply = run.callTool("publish");
    await run.answer((await run.call("pending")).callId, { error: "Branch is protected" });
    await assertRefused(reply, 422, "tool_failed", /Branch is protected/);
    assert.equal((await run.call("failed")).error, "Branch is protected");
    assert.equal((await named(run, "runwarden.call"))[1].error, "Branch is protected");
    assert.equal((await run.record()).status, "running");
  });

  it("refuses an answer that is not one thing, and the call goes on waiting", async () => {
    const run = await activeRun(worker);
    const reply = run.callTool("publish");
    const { callId } = await run.call("pending");
    for (const body of [
      {},
      { result: 1, error: "e" },
      { reslt: 1 },
      { content: "text" },
      { content: [7] },
      "{",
    ]) {
      await assertRefused(answer(run, callId, body), 400, "invalid_request");
    }
    await assertRefused(answer(run, callId, { approve: true }), 409, "not_waiting");
    await assertRefused(answer(run, "absent", { result: 1 }), 404, "not_found");
    const sibling = await activeRun(worker, { threadId: run.threadId, ifBusy: "parallel" });
    await assertRefused(answer(sibling, callId, { result: 1 }), 404, "not_found");
    await run.answer(callId, { result: null });
    assert.deepEqual((await reply).body, { result: null });
  });

  it("refuses an unknown tool, and arguments that are no object", async () => {
    const run = await activeRun(worker);
    await assertRefused(run.callTool("absent"), 400, "unknown_tool", /absent/);
    for (const args of [[], "text", 7])
      await assertRefused(run.callTool("publish", args), 400, "invalid_request", /arg/);
    assert.deepEqual(await run.calls(), []);
  });

  for (const [limit, body] of [
    ["answer", { timeouts: { answer: "1s" } }],
    ["the tool's own timeout", { tools: [{ ...PUBLISH, timeout: "1s" }] }],
    ["answer, during approval", { ...GUARDED, timeouts: { answer: "1s" } }],
  ]) {
    it(`fails after ${limit}, and the run goes on`, async () => {
      const run = await activeRun(worker, body);
      await assertRefused(run.callTool("publish"), 422, "tool_failed", /1s/);
      const [first, last] = await named(run, "runwarden.call");
      assertAtLeast(last.at, first.at + 1000);
      assert.equal((await run.record()).status, "running");
    });
  }

  it("is listed 100 calls a page", async () => {
    const run = await activeRun(worker, { timeouts: { answer: "1ms" } });
    for (let from = 0; from < 120; from += 40) {
      await Promise.all(notes(40, from).map((args) => run.callTool("publish", args)));
    }
    const first = await worker.get(`${run.path}/calls`);
    const second = await worker.get(`${run.path}/calls?state=failed&cursor=${first.cursor}`);
    assert.deepEqual([first.calls.length, second.calls.length, second.cursor], [100, 20, null]);
    assert.equal(
      new Set([...first.calls, ...second.calls].map((call) => call.args.value)).size,
      120,
    );
    await assertRefused(
      worker.request("GET", `${run.path}/calls?state=odd`),
      400,
      "invalid_request",
      /state/,
    );
  });
});

together("approval", () => {
  it("comes before the answer", async () => {
    const run = await activeRun(worker, GUARDED);
    const reply = run.callTool("publish");
    const { callId } = await run.call("approval");
    await assertRefused(answer(run, callId, { result: 1 }), 409, "not_waiting");
    await run.answer(callId, { approve: true });
    await run.answer(callId, { result: 1 });
    assert.equal((await reply).body.result, 1);
    assert.deepEqual(await states(run), ["approval", "pending", "done"]);
  });

  it("when denied gives the agent an error result with the reason", async () => {
    const run = await activeRun(worker, GUARDED);
    const response = responseOf(postMcp(run, toolsCall("publish")));
    await run.answer((await run.call("approval")).callId, {
      approve: false,
      reason: "Not on a Friday",
    });
    const { result } = await response;
    assert.equal(result.isError, true);
    assert.match(result.content[0].text, /Not on a Friday/);
    assert.deepEqual(await states(run), ["approval", "failed"]);
  });
});

together("an Idempotency-Key", () => {
  /** Makes a call with a key and hangs up. */
  async function abandon(run, key, state = "pending") {
    const abort = new AbortController();
    const reply = postMcp(run, toolsCall("publish"), keyed(key, { signal: abort.signal }));
    const call = await run.call(state);
    abort.abort();
    await assert.rejects(reply);
    return call;
  }

  it("joins the same call, then returns its stored result, on either route", async () => {
    const run = await activeRun(worker);
    const call = () => run.callTool("publish", { n: 1 }, keyed("k"));
    const replies = [call(), call(), call()];
    await run.answer((await run.call("pending")).callId, { result: "once" });
    for (const reply of [...replies, call()]) assert.equal((await reply).body.result, "once");
    const { result } = await responseOf(postMcp(run, toolsCall("publish", { n: 1 }), keyed("k")));
    assert.equal(result.content[0].text, "once");
    await assertRefused(run.callTool("publish", { n: 2 }, keyed("k")), 409, "idempotency_conflict");
    assert.equal((await run.calls()).length, 1);
  });

  it("still returns a stored result after the bridge has closed", async () => {
    const run = await activeRun(worker);
    const reply = run.callTool("publish", {}, keyed("k"));
    await run.answer((await run.call("pending")).callId, { result: "once" });
    await reply;
    await run.exit();
    assert.equal((await run.callTool("publish", {}, keyed("k"))).body.result, "once");
  });

  it("belongs to one run", async () => {
    const threadId = unique();
    for (const result of ["first", "second"]) {
      const run = await activeRun(worker, { threadId, ifBusy: "parallel" });
      const reply = run.callTool("publish", {}, keyed("k"));
      await run.answer((await run.call("pending")).callId, { result });
      assert.equal((await reply).body.result, result);
    }
  });

  it("keeps a call through a dropped connection", async () => {
    const run = await activeRun(worker);
    const { callId } = await abandon(run, "k");
    await controlHangsUp(run);
    await run.answer(callId, { result: "kept" });
    assert.equal((await run.callTool("publish", {}, keyed("k"))).body.result, "kept");
  });

  it("names the call that notifications/cancelled cancels", async () => {
    const run = await activeRun(worker);
    const { callId } = await abandon(run, "k");
    const cancelled = {
      jsonrpc: "2.0",
      method: "notifications/cancelled",
      params: { requestId: 99 },
    };
    assert.equal((await postMcp(run, cancelled, keyed("other"))).status, 202);
    assert.equal((await run.calls())[0].state, "pending");
    assert.equal((await postMcp(run, cancelled, keyed("k"))).status, 202);
    assert.match((await run.call("failed")).error, /cancel/i);
    await assertRefused(answer(run, callId, { result: 1 }), 409, "not_waiting");
  });

  it("does not keep a waiting call that nobody is connected to, or pause the watchdog", async () => {
    const run = await activeRun(worker, GUARDED);
    const { callId } = await abandon(run, "k", "approval");
    await run.patch({ timeouts: { stall: "1s", warning: "200ms" } });
    await assertFails(run, "stalled");
    await assertRefused(answer(run, callId, { approve: true }), 409, "not_waiting");
  });
});

together("httpRemoteToolExecutor", () => {
  it("gets results and errors from /tool-exec", async () => {
    const { httpRemoteToolExecutor } = await import("@tanstack/ai-sandbox");
    const run = await activeRun(worker);
    const executor = httpRemoteToolExecutor(
      `${worker.url}/tool-exec/${run.runId}`,
      run.bridgeToken,
    );
    const result = executor.execute("publish", { n: 1 });
    await run.answer((await run.call("pending")).callId, { result: [1, 2] });
    assert.deepEqual(await result, [1, 2]);
    const failure = assert.rejects(executor.execute("publish"), /422.*No good/);
    await run.answer((await run.call("pending")).callId, { error: "No good" });
    await failure;
  });
});
