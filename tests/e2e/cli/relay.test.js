import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  GATEWAY_REFUSALS,
  PUBLISH,
  planRunner,
  Receiver,
  script,
  sh,
  startProxy,
  startWorker,
  supervise,
  together,
  until,
} from "./support/index.js";

const worker = await startWorker();
const call = (id, name = "publish") => ({
  jsonrpc: "2.0",
  id,
  method: "tools/call",
  params: { name, arguments: { id } },
});

/** A run whose agent only tells the test how to reach the relay. */
async function startRelay(t, coordinator = worker, { tools = [PUBLISH], body, env } = {}) {
  const agent = sh('echo "$RUNWARDEN_MCP_URL $RUNWARDEN_MCP_TOKEN" > relay; sleep 600');
  const options = { body: { tools, ...body }, env };
  const { box, cli, run } = await supervise(t, coordinator, ["--verbose", ...agent], options);
  const [url, token] = (await box.written("relay")).split(" ");
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const post = (body, options = {}) =>
    fetch(url, {
      method: "POST",
      body: JSON.stringify(body),
      ...options,
      headers: { ...headers, ...options.headers },
    });
  return { cli, run, url, headers, post };
}

together("the relay", () => {
  test("a waiting call survives a restart, with progress meanwhile, and is made once", async (t) => {
    const own = await startWorker({}, t);
    const agent = script("ag-ui", async ({ connect, publish, finish, fs }) => {
      const onprogress = ({ progress }) => fs.writeFileSync("progress", String(progress));
      finish(
        await publish(await connect(), { timeout: 9000, resetTimeoutOnProgress: true, onprogress }),
      );
    });
    const { box, cli, run } = await supervise(t, own, agent, { body: { tools: [PUBLISH] } });
    const { callId } = await run.call("pending");
    await own.kill();
    await until(async () => (await box.written("progress")) >= 3);
    await own.restart();
    await run.answer(callId, { result: "published" });
    await cli.exits(0);
    assert.equal((await run.record()).result, "published");
    assert.equal((await run.calls()).length, 1);
  });

  test("a call that is made during an outage runs once afterwards", async (t) => {
    const tools = await Receiver.start((_, response) => response.end('{"result":"ran"}'));
    t.after(() => tools.stop());
    const vars = { TOOLS_URL: tools.url, TOOLS_SECRET: (await planRunner()).secret };
    const own = await startWorker({ vars }, t);
    const { post } = await startRelay(t, own, { tools: [{ name: "publish" }] });
    await own.kill();
    // The stream's headers come once the call has waited for a second.
    const reply = await post(call(1), { headers: { accept: "text/event-stream" } });
    await own.restart();
    assert.match(await reply.text(), /"text":"ran"/);
    assert.equal(tools.requests.length, 1);
  });

  test("a waiting call survives a gateway's refusals", async (t) => {
    // Without a WebSocket the call is not parked, so its request meets each refusal.
    const proxy = await startProxy(t, worker, { webSockets: false });
    const { run, post } = await startRelay(t, worker, { env: { RUNWARDEN_URL: proxy.url } });
    const reply = post(call(1));
    const { callId } = await run.call("pending");
    await proxy.failWith(GATEWAY_REFUSALS, /_bridge/);
    await run.answer(callId, { result: "charged" });
    assert.equal((await (await reply).json()).result.content[0].text, "charged");
    assert.equal((await run.calls()).length, 1);
  });

  for (const [era, mode] of [
    ["with a handshake", "legacy"],
    ["stateless", { pin: "2026-07-28" }],
  ]) {
    test(`the official client lists, calls and cancels, ${era}`, async (t) => {
      const { run, url, headers } = await startRelay(t);
      const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
      await client.connect(
        new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }),
      );
      t.after(() => client.close());
      assert.equal((await client.listTools()).tools[0].name, "publish");
      await assert.rejects(client.callTool({ name: "unknown", arguments: {} }), { code: -32602 });

      const streamed = Promise.withResolvers();
      const options = { onprogress: streamed.resolve };
      const answered = client.callTool({ name: "publish", arguments: {} }, options);
      const { callId } = await run.call("pending");
      await streamed.promise;
      await run.answer(callId, { result: "two\nlines" });
      assert.equal((await answered).content[0].text, "two\nlines");

      const abort = new AbortController();
      const cancelled = client.callTool(
        { name: "publish", arguments: {} },
        { signal: abort.signal },
      );
      await run.call("pending");
      abort.abort();
      await assert.rejects(cancelled);
      assert.match((await run.call("failed")).error, /cancel/);
    });
  }

  test("a cancellation touches only its own client's call", async (t) => {
    const { run, post } = await startRelay(t);
    const session = (id) => ({ headers: { "mcp-session-id": id } });
    const reply = post(call(2), session("a"));
    const { callId } = await run.call("pending");
    const cancel = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: 2 } };
    assert.equal((await post(cancel, session("b"))).status, 202);
    await run.answer(callId, { result: "kept" });
    assert.equal((await (await reply).json()).result.content[0].text, "kept");
  });

  test("each call of a batch is a call of its own", async (t) => {
    const { run, post } = await startRelay(t);
    const reply = post([call(1), { jsonrpc: "2.0", method: "notifications/initialized" }, call(2)]);
    await run.until((record) => record.waitingCalls === 2);
    for (const { callId, args } of await run.calls()) await run.answer(callId, { result: args.id });
    const answers = (await (await reply).json()).map(({ id, result }) => [
      id,
      result.content[0].text,
    ]);
    assert.deepEqual(answers, [
      [1, "1"],
      [2, "2"],
    ]);
  });

  test("a client's ping is no activity", async (t) => {
    const { run, post } = await startRelay(t);
    const { updatedAt } = await run.until((record) => record.watchdog.open.length);
    const reply = await post({ jsonrpc: "2.0", id: "p", method: "ping" });
    assert.deepEqual(await reply.json(), { jsonrpc: "2.0", id: "p", result: {} });
    assert.equal((await run.record()).updatedAt, updatedAt);
  });

  test("it holds 64 calls at most", async (t) => {
    const { run, post } = await startRelay(t);
    for (let id = 0; id < 64; id++) post(call(id)).catch(() => {});
    await run.until((record) => record.waitingCalls === 64);
    const refused = await post(call(64));
    assert.equal(refused.status, 503);
    const { error } = await refused.json();
    assert.equal(error.code, -32603);
    assert.match(error.message, /64 calls/);
  });

  test("it refuses what is not the agent's, or not a request", async (t) => {
    const { run, post } = await startRelay(t);
    for (const [options, status] of [
      [{ headers: { authorization: `Bearer ${run.bridgeToken}` } }, 401],
      [{ headers: { origin: "http://site.test" } }, 403],
      [{ method: "GET", body: undefined }, 405],
      [{ body: "{not json" }, 400],
    ]) {
      assert.equal((await post(call(1), options)).status, status, JSON.stringify(options));
    }
    assert.deepEqual(await run.calls(), []);
  });
});

together("a parked call", () => {
  const PARKED = /the call is parked/;
  const text = async (reply) => (await (await reply).json()).result.content[0].text;

  test("holds no request, and is approved once across an eviction and a kill -9", async (t) => {
    const own = await startWorker({}, t);
    const proxy = await startProxy(t, own);
    const agent = script("ag-ui", async ({ connect, publish, finish, fs }) => {
      const onprogress = ({ progress }) => fs.writeFileSync("progress", String(progress));
      finish(await publish(await connect(), { resetTimeoutOnProgress: true, onprogress }));
    });
    const { box, cli, run } = await supervise(t, own, ["--verbose", ...agent], {
      body: { tools: [{ ...PUBLISH, approval: true }] },
      env: { RUNWARDEN_URL: proxy.url },
    });
    const posts = () => proxy.seen.filter((target) => target.includes("_bridge")).length;
    await cli.says(PARKED);
    const before = posts();
    // An object is evicted only once its requests are done.
    await own.evict();
    const { callId } = await run.call("approval");
    await own.kill();
    await until(async () => (await box.written("progress")) >= 2);
    await own.restart();
    await cli.says(/(the WebSocket is open.*){2}/s);
    assert.equal(posts(), before);

    await run.answer(callId, { approve: true });
    await run.call("pending");
    await run.answer(callId, { result: "published" });
    await cli.exits(0);
    assert.equal((await run.record()).result, "published");
    assert.equal((await run.calls()).length, 1);
  });

  test("gets an answer that was given while the link was cut", async (t) => {
    const proxy = await startProxy(t, worker);
    const { cli, run, post } = await startRelay(t, worker, { env: { RUNWARDEN_URL: proxy.url } });
    const reply = post(call(1));
    await cli.says(PARKED);
    proxy.cut();
    await run.answer((await run.call("pending")).callId, { result: "meanwhile" });
    proxy.down = false;
    assert.equal(await text(reply), "meanwhile");
  });

  test("is parked once the link is back, if it was made before that", async (t) => {
    const proxy = await startProxy(t, worker, { webSockets: false });
    const { cli, run, post } = await startRelay(t, worker, { env: { RUNWARDEN_URL: proxy.url } });
    const reply = post(call(1));
    const { callId } = await run.call("pending");
    assert.doesNotMatch(cli.stderr, PARKED);
    proxy.webSockets = true;
    await until(() => PARKED.test(cli.stderr), { timeout: 90_000 });
    await run.answer(callId, { result: "parked" });
    assert.equal(await text(reply), "parked");
  });

  test("is cancelled after `stall` once the agent has hung up", async (t) => {
    const body = { timeouts: { stall: "1s" }, onStall: "warn" };
    const { cli, run, post } = await startRelay(t, worker, { body });
    const abort = new AbortController();
    const reply = post(call(1), { signal: abort.signal });
    await cli.says(PARKED);
    abort.abort();
    await assert.rejects(reply);
    const failed = await until(async () => (await run.calls("failed"))[0], { timeout: 60_000 });
    assert.match(failed.error, /connected/);
  });

  test("is answered when the bridge closes", async (t) => {
    const agent = script("ag-ui", async ({ connect, publish, fs }) => {
      process.on("SIGTERM", () => {});
      fs.writeFileSync("answer", await publish(await connect()).catch(String));
    });
    const body = { tools: [PUBLISH], timeouts: { grace: "1m" } };
    const { box, cli, run } = await supervise(t, worker, ["--verbose", ...agent], { body });
    await cli.says(PARKED);
    await run.cancel({ force: true });
    assert.match(await box.written("answer"), /closed|cancel/);
  });
});
