import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertAtLeast,
  assertRefused,
  beside,
  check,
  controlHangsUp,
  controlStalls,
  keyed,
  MIB,
  named,
  newSecret,
  postMcp,
  respond,
  responseOf,
  startReceiver,
  startWorker,
  together,
  toolsCall,
  until,
  verify,
  warnings,
} from "../support/index.js";

const secret = newSecret();
const held = new Map();
const BLOCKS = [{ type: "image", data: "AAAA", mimeType: "image/png" }];

/** Does what a call's arguments say. With no `status` it holds the reply. */
function obey({ body }, response) {
  const { status, reply, raw, headers } = body?.args ?? {};
  if (!status) held.set(body?.runId, response);
  else if (raw === undefined) respond(response, status, reply, headers);
  else response.writeHead(status).end(raw);
}

const server = await startReceiver(obey);
const worker = await startWorker({
  vars: { TOOLS_URL: `${server.url}/tools?v=1`, TOOLS_SECRET: secret },
});
const start = (tool, body) => activeRun(worker, { tools: [{ name: "work", ...tool }], ...body });
const sent = (run) => server.requests.filter((request) => request.body?.runId === run.runId);
const holding = (run) => until(() => held.get(run.runId));
const states = async (run) => (await named(run, "runwarden.call")).map((event) => event.state);

together("an HTTP tool", () => {
  it("is a signed POST of the call, and the default where TOOLS_URL is set", async () => {
    const run = await start({}, { metadata: { user: "ü" } });
    const args = { status: 200, reply: { result: { ok: true } } };
    assert.deepEqual((await run.callTool("work", args)).body, args.reply);
    const [request] = sent(run);
    const [{ callId }] = await run.calls();
    assert.deepEqual([request.method, request.path], ["POST", "/tools?v=1"]);
    assert.deepEqual(verify(secret, request), {
      runId: run.runId,
      threadId: run.threadId,
      callId,
      name: "work",
      args,
      metadata: { user: "ü" },
    });
    assert.deepEqual(await states(run), ["running", "done"]);
  });

  it("works through a service binding, with no secret", async (t) => {
    const bound = await startWorker({ services: { TOOLS: server } }, t);
    const run = await activeRun(bound, { tools: [{ name: "work" }] });
    assert.equal(
      (await run.callTool("work", { status: 200, reply: { result: 7 } })).body.result,
      7,
    );
  });

  it("may answer with MCP blocks", async () => {
    const call = toolsCall("work", { status: 200, reply: { content: BLOCKS } });
    assert.deepEqual((await responseOf(postMcp(await start(), call))).result.content, BLOCKS);
  });

  it("fails on an error, another status, a redirect or an unreadable reply, and is sent once", async () => {
    for (const [args, pattern] of [
      [{ status: 200, reply: { error: "No such branch" } }, /No such branch/],
      [{ status: 500, reply: { result: 1 } }, /500/],
      [{ status: 404 }, /404/],
      [{ status: 307, headers: { location: `${server.url}/elsewhere` } }, /307/],
      [{ status: 200, raw: "<html>" }, /./],
      [{ status: 200, reply: {} }, /./],
    ]) {
      const run = await start();
      await assertRefused(run.callTool("work", args), 422, "tool_failed", pattern);
      assert.equal(sent(run).length, 1);
    }
  });

  it("fails when the connection breaks or the result is too large", async () => {
    for (const [end, pattern] of [
      [(response) => response.destroy(), /./],
      [(response) => respond(response, 200, { result: "x".repeat(4 * MIB + 1) }), /4 MiB/],
    ]) {
      const run = await start();
      const reply = run.callTool("work");
      end(await holding(run));
      await assertRefused(reply, 422, "tool_failed", pattern);
    }
  });

  it("is pending after a 202, until the app answers", async () => {
    const run = await start();
    const reply = run.callTool("work", { status: 202 });
    await run.answer((await run.call("pending")).callId, { result: "later" });
    assert.equal((await reply).body.result, "later");
    assert.deepEqual(await states(run), ["running", "pending", "done"]);
  });

  it("takes the first of an answer and a reply", async () => {
    const run = await start();
    const reply = run.callTool("work");
    const response = await holding(run);
    await run.answer(sent(run)[0].body.callId, { result: "first" });
    assert.equal((await reply).body.result, "first");
    respond(response, 200, { result: "second" });
    // A later call's reply is heard after that one.
    const later = await start({}, beside(run));
    await check(later.callTool("work", { status: 200, reply: { result: 1 } }));
    assert.deepEqual(
      [(await run.calls())[0].result, await states(run)],
      ["first", ["running", "done"]],
    );
  });

  it("is sent only once it is approved, and never if denied", async () => {
    const run = await start({ approval: true });
    for (const approve of [false, true]) {
      const reply = run.callTool("work", { status: 200, reply: { result: 1 } });
      const { callId } = await run.call("approval");
      assert.equal(sent(run).length, 0);
      await run.answer(callId, { approve });
      assert.equal((await reply).status, approve ? 200 : 422);
    }
    assert.equal(sent(run).length, 1);
  });

  for (const [limit, tool, body] of [
    ["hostTool", {}, { timeouts: { hostTool: "2s" } }],
    ["its own timeout", { timeout: "2s" }],
  ]) {
    it(`fails after ${limit}, its request is dropped, and the run goes on`, async () => {
      const run = await start(tool, body);
      await assertRefused(run.callTool("work"), 422, "tool_failed", /2s/);
      await until(() => sent(run)[0]?.closed);
      assert.equal((await run.record()).status, "running");
    });
  }

  it("pauses the watchdog while it executes", async () => {
    const run = await worker.createRun({
      tools: [{ name: "work" }],
      timeouts: { stall: "500ms", warning: "100ms" },
    });
    const reply = run.callTool("work");
    const response = await holding(run);
    await controlStalls(run);
    assert.deepEqual(await warnings(run), []);
    respond(response, 200, { result: 1 });
    assert.equal((await reply).status, 200);
  });

  it("finishes after its caller has hung up, and a retry gets the result", async () => {
    const run = await start();
    const abort = new AbortController();
    const reply = run.callTool("work", {}, keyed("k", { signal: abort.signal }));
    const response = await holding(run);
    abort.abort();
    await assert.rejects(reply);
    await controlHangsUp(run);
    respond(response, 200, { result: "kept" });
    await run.call("done");
    assert.equal((await run.callTool("work", {}, keyed("k"))).body.result, "kept");
    assert.equal(sent(run).length, 1);
  });

  it("gets two seconds more when the bridge closes", async () => {
    const [quick, slow] = [await start(), await start()];
    const replies = [quick.callTool("work"), slow.callTool("work")];
    const [response] = [await holding(quick), await holding(slow)];
    await quick.exit();
    respond(response, 200, { result: "in time" });
    assert.equal((await replies[0]).body.result, "in time");
    await slow.exit();
    assert.ok([410, 422].includes((await replies[1]).status));
    const record = await slow.record();
    assertAtLeast((await named(slow, "runwarden.call")).at(-1).at, record.finishedAt + 2000);
    assert.equal(record.status, "completed");
  });
});
