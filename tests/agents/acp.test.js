// What only the agents that speak the Agent Client Protocol need.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import {
  acceptedMessages,
  ofType,
  PUBLISH,
  startWorker,
  until,
  values,
  warnings,
} from "../e2e/cli/support/index.js";
import { AGENTS, IMAGE, PIXEL, prepare, START } from "./agents.js";
import { USAGE } from "./model.js";
import { AgentSandbox } from "./sandbox.js";

const worker = await startWorker();

/** `args` follow `runwarden run --prompt PROMPT`. */
async function start(t, name, script, { args = ["--agent", name], prompt = "Go on.", env } = {}) {
  const box = new AgentSandbox(t);
  const prepared = await prepare(t, name, box, script);
  box.write("tools.json", JSON.stringify([PUBLISH]));
  mkdirSync(box.path("tmp"));
  const variables = { ...prepared.env, TMPDIR: box.path("tmp"), ...env };
  const all = ["--prompt", prompt, "--tools", "tools.json", ...args];
  return { box, model: prepared.model, ...(await box.create(worker, all, variables)) };
}

const count = (request, text) => JSON.stringify(request).split(text).length - 1;

async function assertCompletes({ cli, run }, result, expectedWarnings = []) {
  await cli.exits(0);
  assert.equal((await run.record()).result, result);
  const chunks = await run.chunks();
  assert.deepEqual(warnings(chunks), expectedWarnings);
  await acceptedMessages(chunks);
  return chunks;
}

for (const name of ["opencode", "gemini"]) {
  test(`${name} keeps its prompt through an interrupt of the model, and sees an image`, async (t) => {
    const prompt = "/memory is not a command here.";
    const script = [
      { call: AGENTS[name].shell("exit 3") },
      () => new Promise(() => {}),
      { text: "A red pixel." },
    ];
    const args = ["--agent", name, "--permissions", "allow"];
    const started = await start(t, name, script, { args, prompt });
    await until(() => started.model.requests.length === 2, { timeout: START });
    const content = [{ type: "text", text: "What is this?" }, IMAGE];
    await started.run.say({ content, interrupt: true });

    const chunks = await assertCompletes(started, "A red pixel.");
    const last = started.model.requests.at(-1);
    assert.deepEqual(
      [prompt, "What is this?", PIXEL].map((text) => count(last, text)),
      [1, 1, 1],
    );
    // Gemini tells a command's exit code only to the model.
    const marks = { opencode: { isError: true, exitCode: 3 }, gemini: undefined };
    assert.deepEqual(ofType(chunks, "TOOL_CALL_RESULT")[0].metadata, marks[name]);
  });
}

for (const [name, command, env] of [
  ["opencode", ["opencode", "acp"], { OPENCODE_PERMISSION: '{"*":"ask"}' }],
  ["gemini", ["gemini", "--acp"], { GEMINI_CLI_TRUST_WORKSPACE: "true" }],
]) {
  test(`${name} under --format acp may call a host tool, but no command named like one`, async (t) => {
    const agent = AGENTS[name];
    const script = [
      { call: agent.hostTool("publish", {}) },
      { call: agent.shell(agent.hostTool("publish").name) },
      { text: "Published." },
    ];
    const started = await start(t, name, script, {
      args: ["--format", "acp", "--", ...command],
      env,
    });
    const { run } = started;
    const { callId } = await until(async () => (await run.calls("pending"))[0], { timeout: START });
    await run.answer(callId, { result: "number 7" });
    const lacksPlugin = name === "opencode" ? ["agent.protocol"] : [];
    const expected = [...lacksPlugin, "permission.denied"];
    const chunks = await assertCompletes(started, "Published.", expected);
    const [published, refused] = ofType(chunks, "TOOL_CALL_RESULT");
    assert.equal(published.content, "number 7");
    assert.equal(refused.metadata.isError, true);
  });
}

test("opencode's subagent asks for permission, and its tokens count", async (t) => {
  const { shell, asks } = AGENTS.opencode;
  const task = { description: "Look", prompt: "Look around.", subagent_type: "general" };
  const script = [
    { call: { name: "task", args: task } },
    { call: shell("touch approved") },
    { call: shell("touch denied") },
    { text: "Looked." },
  ];
  const args = ["--agent", "opencode", "--permissions", "ask"];
  const started = await start(t, "opencode", script, { args, env: asks.env });
  const { box, run } = started;
  for (const [approve, command] of [
    [true, /touch approved/],
    [false, /touch denied/],
  ]) {
    const call = await until(async () => (await run.calls("approval"))[0], { timeout: START });
    assert.match(JSON.stringify(call.args), command);
    await run.answer(call.callId, { approve });
  }
  await assertCompletes(started, "Looked.");
  assert.deepEqual([box.has("approved"), box.has("denied")], [true, false]);
  assert.equal((await run.record()).usage[0].inputTokens, 4 * USAGE.input);
  const left = readdirSync(box.path("tmp")).filter((name) => name.startsWith("runwarden-"));
  assert.deepEqual(left, [], "the plugin's folder is still there");
});

test("opencode fails the run after four turns that a refusal has ended", async (t) => {
  const { shell, asks } = AGENTS.opencode;
  const script = [{ call: shell("touch denied") }];
  const { cli, run, model } = await start(t, "opencode", script, { env: asks.env });
  await cli.exits(1);
  assert.equal((await run.record()).error.code, "permission_denied");
  assert.equal(model.requests.length, 4);
});

test("opencode takes its flags, and fails the run if the reply is cut off", async (t) => {
  const args = ["--agent", "opencode", "--", "-m", "scripted/scripted", "--agent", "plan"];
  const script = [{ text: "Half", finish: "length" }];
  const { cli, run, model } = await start(t, "opencode", script, { args });
  await cli.exits(1);
  assert.match((await run.record()).error.message, /finish reason "length"/);
  assert.match(JSON.stringify(model.requests[0].messages), /plan mode/i);
  assert.deepEqual(values(await run.chunks(), "supervisor.warning"), []);
});

test("opencode does not replace a model that it does not know", async (t) => {
  const args = ["--agent", "opencode", "--", "--model", "scripted/misspelt"];
  const { cli, run, model } = await start(t, "opencode", [{ text: "Hello." }], { args });
  await cli.exits(1);
  assert.match((await run.record()).error.message, /cannot use the model scripted\/misspelt/);
  assert.equal(model.requests.length, 0);
});

test("opencode starts although its package registry never answers", async (t) => {
  const registry = createServer(() => {});
  await once(registry.listen(0, "127.0.0.1"), "listening");
  t.after(() => registry.close().closeAllConnections());
  const env = {
    npm_config_offline: "false",
    npm_config_registry: `http://127.0.0.1:${registry.address().port}`,
  };
  const script = [{ call: AGENTS.opencode.shell("env > variables") }, { text: "Started." }];
  const started = await start(t, "opencode", script, { env });
  await until(() => started.box.has("variables"), { timeout: START });
  await assertCompletes(started, "Started.");
  assert.doesNotMatch(started.box.read("variables"), /^npm_config_fetch/m);
});

for (const name of ["opencode", "gemini"]) {
  test(`${name} loses nothing when a request for permission or a host tool is interrupted`, async (t) => {
    const { asks, hostTool } = AGENTS[name];
    const script = [
      { call: asks.call("touch never") },
      { call: hostTool("publish", {}) },
      { text: "Stopped twice." },
    ];
    const args = ["--agent", name, "--permissions", "ask"];
    const started = await start(t, name, script, { args, env: asks.env });
    const { box, run, model } = started;
    const texts = { approval: "Do not run that.", pending: "Do not publish." };
    for (const [state, content] of Object.entries(texts)) {
      await until(async () => (await run.calls(state))[0], { timeout: START });
      await run.say({ content, interrupt: true });
    }
    await assertCompletes(started, "Stopped twice.");
    const heard = ["Go on.", ...Object.values(texts)].map((text) =>
      count(model.requests.at(-1), text),
    );
    assert.deepEqual(heard, [1, 1, 1]);
    assert.ok(!box.has("never"));
  });
}
