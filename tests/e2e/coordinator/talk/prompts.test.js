import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertRefused,
  check,
  keyed,
  newSecret,
  openLink,
  respond,
  startReceiver,
  startWatched,
  startWorker,
  together,
  until,
} from "../support/index.js";

const { worker, hook } = await startWatched({});
const PERMISSION = { type: "permission", name: "Bash", args: { command: "rm -r build" } };

const ask = (run, body, key = "k") => run.agent("calls", keyed(key, { body }));
const withdraw = (run, callId) =>
  run.api.request("DELETE", `/_agent/${run.runId}/calls/${callId}`, { token: run.agentToken });
const woken = (link, wakeups) => until(() => link.frames.some((frame) => frame.wakeups > wakeups));

/** Calls a host tool as the relay does. */
const offerToPark = (run, name) =>
  run.api.request("POST", `/_bridge/${run.runId}`, {
    token: run.bridgeToken,
    headers: { "idempotency-key": "k", "runwarden-wait": "link" },
    body: { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name } },
  });

together("the agent's own prompts", () => {
  it("wait for approval like any call, through kill -9", async (t) => {
    const { worker, hook } = await startWatched({}, t);
    const run = await activeRun(worker);
    const { call, wakeups } = await check(ask(run, PERMISSION));
    assert.partialDeepStrictEqual(call, {
      name: "Bash",
      args: PERMISSION.args,
      state: "approval",
      origin: "agent",
    });
    assert.deepEqual((await hook(run, "call.waiting")).call, call);
    await worker.kill();
    await worker.restart();
    assert.deepEqual(await run.calls("approval"), [call]);
    const link = await openLink(run);
    await run.answer(call.callId, { approve: true });
    await woken(link, wakeups);
    assert.equal((await check(ask(run, PERMISSION))).call.state, "done");
    link.socket.close();
  });

  it("can be a question, which gets a result", async () => {
    const run = await activeRun(worker);
    const question = { type: "question", args: { questions: [{ question: "Which one?" }] } };
    await check(ask(run, question));
    const { call } = await hook(run, "call.waiting");
    assert.deepEqual([call.name, call.state], ["question", "pending"]);
    await run.answer(call.callId, { result: "The first" });
    assert.equal((await check(ask(run, question))).call.result, "The first");
  });

  it("can be withdrawn, which a host tool's call cannot", async () => {
    const run = await activeRun(worker);
    const { call } = await check(ask(run, PERMISSION));
    for (const _ of [1, 2]) assert.equal((await check(withdraw(run, call.callId))).state, "failed");
    const reply = run.callTool("publish");
    const { callId } = await run.call("pending");
    await assertRefused(withdraw(run, callId), 404, "not_found");
    await run.answer(callId, { result: 1 });
    await reply;
  });

  it("are refused with the cause if they are malformed", async () => {
    const run = await activeRun(worker);
    for (const [request, cause] of [
      [run.agent("calls", { body: PERMISSION }), /Idempotency-Key/],
      [ask(run, { type: "permission" }), /name/],
      [ask(run, { type: "question", name: "x" }), /name/],
      [ask(run, { ...PERMISSION, args: [] }), /args/],
      [ask(run, { type: "riddle" }), /type/],
    ]) {
      await assertRefused(request, 400, "invalid_request", cause);
    }
  });
});

together("a parked call", () => {
  it("holds no request open, so its object can be evicted while it waits", async (t) => {
    const own = await startWorker({}, t);
    const run = await activeRun(own);
    const link = await openLink(run);
    const parked = await offerToPark(run, "publish");
    assert.deepEqual([parked.status, parked.body], [202, { wakeups: 0 }]);
    await own.evict();
    await run.answer((await run.call("pending")).callId, { result: "published" });
    await woken(link, 0);
    assert.equal((await check(offerToPark(run, "publish"))).result.content[0].text, "published");
    link.socket.close();
  });

  it("ends its stream when an HTTP tool leaves the answer to the app", async (t) => {
    const tools = await startReceiver((_, response) => respond(response, 202, {}), t);
    const own = await startWorker({ vars: { TOOLS_URL: tools.url, TOOLS_SECRET: newSecret() } }, t);
    const run = await activeRun(own, { tools: [{ name: "slow" }] });
    const link = await openLink(run);
    assert.doesNotMatch((await offerToPark(run, "slow")).text, /result/);
    assert.equal((await offerToPark(run, "slow")).status, 202);
    link.socket.close();
  });
});
