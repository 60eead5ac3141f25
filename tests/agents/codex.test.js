// What only Codex does, and where its app server must be made to behave as `codex exec` does.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import {
  acceptedMessages,
  gate,
  isAlive,
  ofType,
  planRunner,
  startWorker,
  until,
  warnings,
} from "../e2e/cli/support/index.js";
import { AGENTS, IMAGE, prepare, START } from "./agents.js";
import { USAGE } from "./model.js";
import { record } from "./record.js";
import { AgentSandbox } from "./sandbox.js";

const { codex } = AGENTS;
const worker = await startWorker();

async function start(t, script, { options = [], extra = codex.extra, fixture, env: more } = {}) {
  const box = new AgentSandbox(t);
  const { model, env } = await prepare(t, "codex", box, script);
  const save = fixture && record(box, env, "codex", fixture);
  const args = ["--agent", "codex", "--prompt", "Run the tests.", ...options, "--", ...extra];
  return { box, model, save, ...(await box.create(worker, args, { ...env, ...more })) };
}

const waiting = (run, state) => until(async () => (await run.calls(state))[0], { timeout: START });
const lastRequest = (model) => JSON.stringify(model.requests.at(-1));

async function assertCompletes({ cli, run }, result, codes = []) {
  await cli.exits(0);
  assert.partialDeepStrictEqual(await run.record(), { status: "completed", result });
  const chunks = await run.chunks();
  assert.deepEqual(warnings(chunks), codes);
  await acceptedMessages(chunks);
  return chunks;
}

test("codex sees an image, and the start of a message that is over its limit", async (t) => {
  const seen = (request) => JSON.stringify(request).includes("What is this?");
  const next = (request) => (seen(request) ? { text: "A dot." } : { call: codex.shell("sleep 1") });
  const first = { call: codex.shell(`echo 1 > began; ${gate("go")}`) };
  const started = await start(t, [first, next]);
  const { box, model, run } = started;
  await box.written("began", START);
  const content = [
    IMAGE,
    { type: "text", text: `What is this?${" ".repeat(2 ** 20)}Past the limit.` },
  ];
  await run.say({ content });
  box.write("go");

  await assertCompletes(started, "A dot.", ["prompt.parts_dropped"]);
  assert.match(lastRequest(model), /"type":"input_image","image_url":"data:image\/png;base64,iVB/);
  assert.doesNotMatch(lastRequest(model), /Past the limit/);
  assert.equal((await worker.get(`${run.path}/messages`)).messages[1].state, "delivered");
});

test("codex asks about an edit, a tool, a form and a choice, and is then interrupted", async (t) => {
  const patch = "*** Begin Patch\n*** Add File: note\n+hello\n*** End Patch";
  const options = ["Tea", "Coffee"].map((label) => ({ label, description: label }));
  const questions = [{ id: "drink", header: "Drink", question: "Which drink?", options }];
  const script = [
    { thinking: "A note first.", call: codex.shell(`apply_patch <<'END'\n${patch}\nEND`) },
    { call: { name: "paint", namespace: "mcp__paints", args: { wall: "north" } } },
    { call: { name: "request_user_input", args: { questions } } },
    { text: "Now the tests.", call: codex.asks.call("echo $$ > pid; exec sleep 600") },
    { text: "Skipped them." },
  ];
  const server = join(import.meta.dirname, "form-server.js");
  const [command, args] = [process.execPath, [server]].map((value) => JSON.stringify(value));
  const started = await start(t, script, {
    fixture: "server",
    options: ["--permissions", "ask"],
    extra: [
      ...["--enable", "default_mode_request_user_input"],
      ...["-c", `mcp_servers.paints={command=${command},args=${args},required=true}`],
    ],
  });
  const { box, model, run, save } = started;
  const answer = async (state, expected, body) => {
    const call = await waiting(run, state);
    assert.partialDeepStrictEqual(call, { origin: "agent", ...expected });
    await run.answer(call.callId, body);
  };

  const changes = [{ kind: "add", diff: "hello\n" }];
  const refusal = { approve: false, reason: "No notes, please." };
  await answer("approval", { name: "file_change", args: { changes } }, refusal);
  const paint = { name: "mcp__paints__paint", args: { wall: "north" } };
  await answer("approval", paint, { approve: true });
  const form = { name: "question", args: { message: "Which colour?" } };
  await answer("pending", form, { result: "teal" });
  await answer("pending", { name: "question", args: { questions } }, { result: "Oolong" });
  await answer("approval", { name: "command_execution" }, { approve: true });
  const pid = await box.written("pid", START);
  await run.say({ content: "Be brief." });
  await run.say({ content: "Skip the tests.", interrupt: true });

  const chunks = await assertCompletes(started, "Skipped them.");
  assert.ok(!box.has("note") && !isAlive(pid));
  assert.match(lastRequest(model), /No notes, please.*painted teal.*Oolong.*Be brief.*Skip the/);
  assert.deepEqual(
    ofType(chunks, "TOOL_CALL_RESULT").map(({ metadata }) => metadata?.isError ?? false),
    [true, false, true],
  );
  save();
});

test("codex runs what it asks for under allow", async (t) => {
  const script = [{ call: codex.asks.call("touch allowed") }, { text: "Done." }];
  const started = await start(t, script, { options: ["--permissions", "allow"], extra: [] });
  await assertCompletes(started, "Done.");
  assert.ok(started.box.has("allowed"));
});

test("codex warns of a refusal that its own policy makes", async (t) => {
  const script = [{ call: codex.refused() }, { text: "I could not." }];
  const started = await start(t, script, { extra: ["-c", "approval_policy=never"] });
  await assertCompletes(started, "I could not.", ["permission.denied"]);
  assert.ok(!started.box.has("refused"));
});

test("codex completes past a retry, with a server running and a goal unmet", async (t) => {
  const server = { cmd: "echo $$ > pid; exec sleep 600", login: false, yield_time_ms: 1000 };
  const script = [
    { status: 500, error: "overloaded" },
    { call: { name: "exec_command", args: server } },
    { call: { name: "create_goal", namespace: "goals", args: { objective: "Win." } } },
    { text: "Serving." },
  ];
  const extra = ["--yolo", "-c", "model_providers.scripted.request_max_retries=0"];
  const started = await start(t, script, { extra });
  await assertCompletes(started, "Serving.", ["model.retry"]);
  assert.ok(!isAlive(await started.box.written("pid")));
});

/** Codex starts a subagent that takes this turn, and waits until it has heard `awaited`. */
function withSubagent(turn, awaited) {
  const call = (name, args) => ({ call: { name, namespace: "multi_agent_v1", args } });
  const next = (request) => {
    const text = JSON.stringify(request.input);
    if (!text.includes("Run the tests.")) return turn;
    if (text.includes(awaited)) return { text: "Looked." };
    const [, id] = /agent_id\\":\\"([\w-]+)/.exec(text);
    return call("wait_agent", { targets: [id] });
  };
  return [call("spawn_agent", { message: "Look." }), next];
}

test("codex's result is its own, and its subagent's tokens count", async (t) => {
  const text = "The subagent's words.";
  const started = await start(t, withSubagent({ text }, text));
  const chunks = await assertCompletes(started, "Looked.");
  assert.partialDeepStrictEqual((await started.run.record()).usage, [
    { model: "scripted", inputTokens: started.model.requests.length * USAGE.input },
  ]);
  assert.equal(ofType(chunks, "TOOL_CALL_START")[0].toolCallName, "collab_tool_call");
});

test("codex's subagent loses its hung command to an interrupt", async (t) => {
  const hang = { call: codex.shell("echo $$ >> pids; exec sleep 600") };
  const [spawn, next] = withSubagent(hang, "Stop looking.");
  const checked = Promise.withResolvers();
  const held = async (request) => {
    // The end of the run would kill the command too.
    if (next(request).text) await checked.promise;
    return next(request);
  };
  const started = await start(t, [spawn, held]);
  const pid = await started.box.written("pids", START);
  await started.run.say({ content: "Stop looking.", interrupt: true });
  await until(() => !isAlive(pid));
  checked.resolve();
  await assertCompletes(started, "Looked.");
  assert.equal(started.box.read("pids"), `${pid}\n`);
});

test("codex uses CODEX_API_KEY, and does not store it", async (t) => {
  const keys = [];
  const provider = createServer((request, response) => {
    keys.push(request.headers.authorization);
    response.writeHead(400).end("no model here");
  });
  await once(provider.listen(0, "127.0.0.1"), "listening");
  t.after(() => provider.close().closeAllConnections());
  const url = `http://127.0.0.1:${provider.address().port}/v1`;
  const { box, cli, run } = await start(t, [], {
    env: { CODEX_API_KEY: "dummy-key" },
    extra: [
      ...["-c", `model_providers.own={name="own",base_url="${url}",requires_openai_auth=true}`],
      ...["-c", "model_provider=own"],
    ],
  });
  await cli.exits(1);
  assert.deepEqual(new Set(keys), new Set(["Bearer dummy-key"]));
  assert.ok(!box.has("home/.codex/auth.json"));
  assert.doesNotMatch(JSON.stringify(await run.chunks()), /dummy-key/);
});

test("codex resumes a one-way run's conversation with today's settings", async (t) => {
  const box = new AgentSandbox(t);
  const runner = await planRunner();
  const { model, env } = await prepare(t, "codex", box, [{ text: "Done." }]);
  const own = await startWorker({ vars: runner.vars }, t);
  const turn = async (content, args) => {
    box.write("runner.toml", `[agent]\nname = "codex"\nargs = ${JSON.stringify(args)}`);
    const serving = await box.serve(runner, "runner.toml", [], env);
    const run = await own.createRun({
      threadId: "t",
      messages: [{ id: content, role: "user", content }],
    });
    const { status, usage } = await run.ended();
    assert.equal(status, "completed");
    assert.partialDeepStrictEqual(usage, [{ inputTokens: USAGE.input }]);
    serving.child.kill();
    await serving.ended;
    return model.requests.at(-1).model;
  };

  assert.equal(await turn("First.", [...codex.oneWay, "-m", "old"]), "old");
  assert.doesNotMatch(lastRequest(model), /Approval policy is currently never/);
  const args = ["-c", "model=new", "-c", "approval_policy=never", "-s", "workspace-write"];
  assert.equal(await turn("Second.", args), "new");
  assert.match(lastRequest(model), /First\..*`workspace-write`.*currently never.*Second\./);
  assert.equal(await turn("Third.", ["--model=newer", "--yolo"]), "newer");
  await turn("Fourth.", []);
  const rules = lastRequest(model).split("<permissions instructions>").at(-1);
  assert.match(rules, /`read-only`.*Fourth\./s);
  assert.doesNotMatch(rules, /currently never/);
  assert.equal(await turn("Fifth.", codex.oneWay), "scripted");
});
