import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertAbandoned,
  newClient,
  PUBLISH,
  postMcp,
  postStateless,
  responseOf,
  rpc,
  STATELESS,
  sdkClient,
  settledRun,
  sleep,
  startWorker,
  together,
  toolsCall,
} from "../support/index.js";

const worker = await startWorker({ vars: { ALLOWED_ORIGINS: "https://app.test" } });
const SCHEMA = { type: "object", properties: { branch: { type: "string" } }, required: ["branch"] };
const TOOLS = [{ ...PUBLISH, inputSchema: SCHEMA }, { name: "bare" }];
const initialize = (protocolVersion) =>
  rpc("initialize", {
    protocolVersion,
    capabilities: {},
    clientInfo: { name: "test", version: "1" },
  });

together("the official clients", () => {
  for (const [name, connect, stateless] of [
    ["@modelcontextprotocol/sdk", sdkClient],
    ["@modelcontextprotocol/client, with a handshake", (run, t) => newClient(run, t, "legacy")],
    ["@modelcontextprotocol/client, negotiating", (run, t) => newClient(run, t, "auto"), true],
    [
      "@modelcontextprotocol/client, stateless",
      (run, t) => newClient(run, t, { pin: STATELESS }),
      true,
    ],
  ]) {
    it(`${name}: connects, lists and calls`, async (t) => {
      const run = await worker.createRun({ tools: TOOLS });
      const client = await connect(run, t);
      if (stateless) assert.equal(client.getNegotiatedProtocolVersion(), STATELESS);
      else assert.deepEqual(await client.ping(), {});
      assert.deepEqual((await client.listTools()).tools, [
        { name: "publish", description: PUBLISH.description, inputSchema: SCHEMA },
        { name: "bare", description: "", inputSchema: { type: "object" } },
      ]);
      const image = { type: "image", data: "AAAA", mimeType: "image/png" };
      const text = (text) => [{ type: "text", text }];
      for (const [answer, content, delay] of [
        [{ result: 'say "hi"\n' }, text('say "hi"\n')],
        [{ result: { n: [1] } }, text('{"n":[1]}'), 1500],
        [{ content: [image] }, [image]],
        [{ error: "No good" }, text("No good")],
      ]) {
        const pending = client.callTool({ name: "publish", arguments: { branch: "main" } });
        const { callId } = await run.call("pending");
        // This plays an app that is slow enough for the reply to become a stream.
        if (delay) await sleep(delay);
        await run.answer(callId, answer);
        const result = await pending;
        assert.deepEqual([result.content, result.isError ?? false], [content, "error" in answer]);
      }
      await assert.rejects(client.callTool({ name: "absent", arguments: {} }), { code: -32602 });
    });

    it(`${name}: cancels a call that it gives up on`, async (t) => {
      const run = await activeRun(worker);
      const client = await connect(run, t);
      const abort = new AbortController();
      const rest =
        connect === sdkClient ? [undefined, { signal: abort.signal }] : [{ signal: abort.signal }];
      const pending = client.callTool({ name: "publish", arguments: {} }, ...rest);
      await run.call("pending");
      abort.abort();
      await assert.rejects(pending);
      assert.match((await run.call("failed")).error, /cancel/i);
    });
  }
});

together("MCP on the wire", () => {
  it("agrees on each revision, offers tools alone, and keeps no session", async () => {
    const run = await worker.createRun();
    for (const [asked, agreed = asked] of [
      ["2025-03-26"],
      ["2025-06-18"],
      ["2025-11-25"],
      ["1999-01-01", "2025-11-25"],
    ]) {
      const reply = await postMcp(run, initialize(asked));
      assert.equal(reply.body.result.protocolVersion, agreed);
      assert.deepEqual(Object.keys(reply.body.result.capabilities), ["tools"]);
      assert.equal(reply.headers.get("mcp-session-id"), null);
    }
    assert.equal((await run.record()).phase, "active");
  });

  it("answers notifications, GET, foreign origins and unknown versions as the revisions say", async () => {
    const run = await worker.createRun();
    const notified = await postMcp(run, { jsonrpc: "2.0", method: "notifications/initialized" });
    assert.deepEqual([notified.status, notified.text], [202, ""]);
    for (const method of ["GET", "DELETE"]) {
      assert.equal(
        (await worker.request(method, `/_bridge/${run.runId}`, { token: run.bridgeToken })).status,
        405,
      );
    }
    const status = async (headers) => (await postMcp(run, rpc("ping"), { headers })).status;
    assert.equal(await status({ origin: "https://other.test" }), 403);
    assert.equal(await status({ origin: "https://app.test" }), 200);
    assert.equal(await status({ "mcp-protocol-version": "1999-01-01" }), 400);
  });

  it("echoes any id, and gives JSON-RPC's errors", async () => {
    const run = await activeRun(worker);
    for (const id of ["0", '""', '"a\\"b"', "9007199254740993"]) {
      assert.ok(
        (await postMcp(run, `{"jsonrpc":"2.0","id":${id},"method":"ping"}`)).text.includes(
          `"id":${id}`,
        ),
        id,
      );
    }
    for (const [body, code] of [
      ["{", -32700],
      ["7", -32600],
      ["[]", -32600],
      [{ jsonrpc: "2.0", id: 1, method: 7 }, -32600],
      [rpc("resources/list"), -32601],
      [rpc("tools/call", {}), -32602],
      [toolsCall("publish", [1]), -32602],
    ]) {
      const reply = await postMcp(run, body);
      assert.equal(reply.body.error.code, code, JSON.stringify(body));
      assert.notEqual(reply.status, 404);
    }
  });

  it("answers a batch of 2025-03-26", async () => {
    const run = await activeRun(worker);
    const batch = [
      rpc("ping", undefined, "a"),
      { jsonrpc: "2.0", method: "notifications/initialized" },
      { ...toolsCall("publish"), id: "b" },
    ];
    const pending = postMcp(run, batch);
    await run.answer((await run.call("pending")).callId, { result: "ok" });
    const { body, text } = await pending;
    const responses =
      body ?? [...text.matchAll(/^data: ?(.+)$/gm)].flatMap(([, data]) => JSON.parse(data));
    assert.deepEqual(responses.map((response) => response.id).sort(), ["a", "b"]);
  });

  it("keeps apart two calls that have the same JSON-RPC id", async () => {
    const run = await activeRun(worker);
    const responses = ["a", "b"].map((n) => responseOf(postMcp(run, toolsCall("publish", { n }))));
    await run.until((record) => record.waitingCalls === 2);
    for (const call of await run.calls()) await run.answer(call.callId, { result: call.args.n });
    assert.deepEqual(
      (await Promise.all(responses)).map(({ result }) => result.content[0].text),
      ["a", "b"],
    );
  });

  it("answers a slow call as SSE, and before 2026 a dropped connection does not cancel it", async () => {
    const run = await activeRun(worker);
    const response = await postMcp(run, toolsCall("publish"), { how: "open" });
    assert.match(response.headers.get("content-type"), /^text\/event-stream/);
    await response.body.cancel();
    assert.equal((await run.calls())[0].state, "pending");
    await assertAbandoned(run);
  });

  it("in the stateless revision has discovery, result types and matching headers", async () => {
    const run = await activeRun(worker);
    assert.ok(
      (await postStateless(run, rpc("server/discover"))).body.result.supportedVersions.includes(
        STATELESS,
      ),
    );
    const { result } = (await postStateless(run, rpc("tools/list"))).body;
    assert.partialDeepStrictEqual(result, { resultType: "complete", cacheScope: "private" });
    const mismatch = await postStateless(run, toolsCall("publish"), {
      headers: { "mcp-name": "other" },
    });
    assert.deepEqual(
      [mismatch.status, mismatch.body.error.code, await run.calls()],
      [400, -32020, []],
    );
  });

  it("lets a client connect to a closed bridge and be told why", async (t) => {
    const client = await sdkClient(await settledRun(worker), t);
    const result = await client.callTool({ name: "publish", arguments: {} });
    assert.equal(result.isError, true);
    assert.match(result.content[0].text, /exit/);
  });
});
