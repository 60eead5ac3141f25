// Tools and results that are copied from an MCP server as they are.

import assert from "node:assert/strict";
import { it } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  activeRun,
  assertRefused,
  respond,
  startReceiver,
  startWorker,
  together,
} from "../support/index.js";

const tools = await startReceiver(({ body }, response) => respond(response, 200, body.args.reply));
const worker = await startWorker({ services: { TOOLS: tools } });

const WEATHER = {
  name: "weather",
  title: "Weather",
  description: "Tells the temperature",
  inputSchema: { type: "object" },
  outputSchema: {
    type: "object",
    properties: { degrees: { type: "number" } },
    required: ["degrees"],
  },
  annotations: { readOnlyHint: true },
  icons: [{ src: "https://example.test/sun.png" }],
  _meta: { "example.test/unit": "C" },
};
const blocks = (...texts) => texts.map((text) => ({ type: "text", text }));
const structuredContent = { degrees: 21 };

async function connect(t, run) {
  const client = new Client({ name: "test", version: "1" });
  const requestInit = { headers: { authorization: `Bearer ${run.bridgeToken}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(run.bridgeUrl), { requestInit }));
  t.after(() => client.close());
  return client;
}

together("a tool copied from tools/list", () => {
  it("is listed as it was, and its results satisfy a client that checks outputSchema", async (t) => {
    const execution = { taskSupport: "forbidden" };
    const run = await activeRun(worker, { tools: [{ ...WEATHER, execution }] });
    const client = await connect(t, run);
    assert.deepEqual((await client.listTools()).tools, [WEATHER]);
    for (const [reply, text] of [
      [{ content: blocks("Mild"), structuredContent, isError: false }, "Mild"],
      [{ structuredContent }, '{"degrees":21}'],
      [{ result: structuredContent }, '{"degrees":21}'],
    ]) {
      const result = await client.callTool({ name: "weather", arguments: { reply } });
      assert.deepEqual(result, { content: blocks(text), structuredContent });
    }
  });

  it("keeps structuredContent from the app, in the call and on /tool-exec", async () => {
    const run = await activeRun(worker, { tools: [{ ...WEATHER, via: "app" }] });
    const reply = run.callTool("weather");
    const answer = { content: blocks("Mild"), structuredContent, _meta: {} };
    const call = await run.answer((await run.call("pending")).callId, answer);
    const expected = { result: blocks("Mild"), structuredContent };
    assert.partialDeepStrictEqual(call, expected);
    assert.deepEqual((await reply).body, expected);
  });

  it("is refused if a field would spoil the list for clients", async () => {
    const body = { tools: [{ ...WEATHER, annotations: "read only" }] };
    const reply = worker.request("POST", "/runs", { body });
    await assertRefused(reply, 400, "invalid_request", /tools\[0\]\.annotations/);
  });
});

together("isError", () => {
  it("fails the call of an HTTP tool, on both routes", async (t) => {
    const run = await activeRun(worker, { tools: [{ name: "charge" }] });
    const client = await connect(t, run);
    for (const [reply, text] of [
      [
        { content: blocks("Declined.", "Try another card."), isError: true },
        "Declined.\nTry another card.",
      ],
      [{ result: "Declined.", isError: true }, "Declined."],
      [{ content: [], isError: true }, "the tool failed"],
    ]) {
      const result = await client.callTool({ name: "charge", arguments: { reply } });
      assert.deepEqual(result, { content: blocks(text), isError: true });
      await assertRefused(run.callTool("charge", { reply }), 422, "tool_failed");
    }
    assert.equal((await run.calls("failed")).length, 6);
  });

  it("fails a call that the app answers", async () => {
    const run = await activeRun(worker);
    const reply = run.callTool("publish");
    await run.answer((await run.call("pending")).callId, { content: blocks("No"), isError: true });
    await assertRefused(reply, 422, "tool_failed", /^No$/);
  });
});
