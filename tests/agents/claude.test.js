// What only Claude Code's two-way driver does.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  acceptedMessages,
  gate,
  isAlive,
  startWorker,
  until,
  values,
  warnings,
} from "../e2e/cli/support/index.js";
import { AGENTS, IMAGE, prepare, START } from "./agents.js";
import { USAGE } from "./model.js";
import { AgentSandbox } from "./sandbox.js";

const worker = await startWorker();
const { claude } = AGENTS;
const QUESTION = {
  name: "AskUserQuestion",
  args: {
    questions: [
      {
        question: "Which database?",
        header: "Database",
        multiSelect: false,
        options: ["Staging", "Production"].map((label) => ({ label, description: label })),
      },
    ],
  },
};

async function start(t, script, { options = [], extra = claude.extra } = {}) {
  const box = new AgentSandbox(t);
  const { model, env } = await prepare(t, "claude", box, script);
  const args = ["--agent", "claude", "--prompt", "Run the tests.", ...options, "--", ...extra];
  return { box, model, ...(await box.create(worker, args, env)) };
}

const count = (request, text) => JSON.stringify(request.messages).split(text).length - 1;
const waiting = (run, state) => until(async () => (await run.calls(state))[0], { timeout: START });
const bash = (command, more) => ({ call: { name: "Bash", args: { command, ...more } } });
const hang = (file) => `sh -c 'echo $$ > ${file}; exec sleep 600'`;

async function assertCompletes({ cli, run }, result, expectedWarnings = []) {
  await cli.exits(0);
  assert.partialDeepStrictEqual(await run.record(), { status: "completed", result });
  const chunks = await run.chunks();
  assert.deepEqual(warnings(chunks), expectedWarnings);
  const isProtocol = ({ text }) => /^\{"type":"(control_|command_|user)/.test(text);
  assert.deepEqual(values(chunks, "agent.output").filter(isProtocol), []);
  await acceptedMessages(chunks);
  const { messages } = await worker.get(`${run.path}/messages`);
  assert.ok(messages.slice(1).every(({ state }) => state === "delivered"));
}

test("a question becomes a call, and its answer reaches the model", async (t) => {
  const script = [{ call: QUESTION }, { text: "Used it." }];
  const started = await start(t, script, { options: ["--permissions", "ask"] });
  const call = await waiting(started.run, "pending");
  assert.partialDeepStrictEqual(call, { name: "question", origin: "agent", args: QUESTION.args });
  await started.run.answer(call.callId, { result: "The one in Oslo" });
  await assertCompletes(started, "Used it.");
  assert.match(JSON.stringify(started.model.requests.at(-1)), /database\?\W+The one in Oslo/);
});

test("under allow a command runs, and a question is refused with a warning", async (t) => {
  const script = [bash("touch allowed"), { call: QUESTION }, { text: "Decided." }];
  const started = await start(t, script, { options: ["--permissions", "allow"], extra: [] });
  await assertCompletes(started, "Decided.", ["permission.denied"]);
  assert.ok(started.box.has("allowed"));
  assert.equal(count(started.model.requests.at(-1), "Nobody can answer questions"), 1);
});

test("images reach the model from an opening message and from a later one", async (t) => {
  const box = new AgentSandbox(t);
  const script = [bash(`echo $$ > began; ${gate("go")}`), { text: "Two pixels." }];
  const { model, env } = await prepare(t, "claude", box, script);
  const content = [{ type: "text", text: "What is this?" }, IMAGE];
  const run = await worker.createRun({ messages: [{ role: "user", content }] });
  const cli = box.join(run, ["--agent", "claude", "--", ...claude.extra], env);
  await box.written("began", START);
  await run.say({ content: [IMAGE, { type: "audio", source: IMAGE.source }] });
  box.write("go");
  await assertCompletes({ cli, run }, "Two pixels.", ["prompt.parts_dropped"]);
  const images = (request) => count(request, '"type":"image"');
  assert.deepEqual([images(model.requests[0]), images(model.requests.at(-1))], [1, 2]);
  assert.equal(count(model.requests[0], "What is this?"), 1);
});

test("an interrupt stops a model request, and the prompt is not repeated", async (t) => {
  const started = await start(t, [() => new Promise(() => {}), { text: "Stopped." }]);
  await until(() => started.model.requests.length, { timeout: START });
  await started.run.say({ content: "Never mind.", interrupt: true });
  await assertCompletes(started, "Stopped.");
  const last = started.model.requests.at(-1);
  assert.deepEqual([count(last, "Run the tests."), count(last, "Never mind.")], [1, 1]);
});

test("an interrupt kills a command that went to the background, but not a server", async (t) => {
  const checked = Promise.withResolvers();
  const started = await start(t, [
    bash(`echo $$ > server; ${gate("go")}`, { run_in_background: true }),
    bash(hang("overdue"), { timeout: 2000 }),
    bash(hang("current")),
    () => checked.promise.then(() => ({ text: "Stopped." })),
  ]);
  const { box, run } = started;
  const [server, ...commands] = await Promise.all(
    ["server", "overdue", "current"].map((file) => box.written(file, START)),
  );
  await run.say({ content: "Stop that.", interrupt: true });
  await until(() => !commands.some(isAlive));
  assert.ok(isAlive(server));
  box.write("go");
  checked.resolve();
  await assertCompletes(started, "Stopped.");
});

test("an interrupt between turns kills the task that Claude is waiting for", async (t) => {
  const script = [bash(hang("task"), { run_in_background: true }), { text: "Waiting." }];
  const started = await start(t, [...script, { text: "Stopped." }]);
  const { box, run } = started;
  const task = await box.written("task", START);
  await until(async () => (await run.chunks()).some(({ type }) => type === "TEXT_MESSAGE_END"));
  // The turn's end follows its last text, and shows in no event. Too early, the task is spared.
  await until(async () => {
    if (isAlive(task)) await run.say({ content: "Stop waiting.", interrupt: true });
    return until(() => !isAlive(task), { timeout: 5000 }).catch(() => false);
  });
  await assertCompletes(started, "Stopped.");
});

test("an interrupt ends a prompt that waits for a person", async (t) => {
  const script = [bash("touch never"), { text: "Left it." }];
  const started = await start(t, script, { options: ["--permissions", "ask"], extra: [] });
  await waiting(started.run, "approval");
  await started.run.say({ content: "Leave it.", interrupt: true });
  await assertCompletes(started, "Left it.");
  assert.ok(!started.box.has("never"));
  assert.partialDeepStrictEqual(await started.run.calls(), [{ state: "failed" }]);
});

test("a turn that Claude starts by itself can still ask for a permission", async (t) => {
  const script = [
    bash(gate("go"), { run_in_background: true }),
    () => {
      started.box.write("go");
      return { text: "Waiting." };
    },
    bash("touch later"),
    { text: "Finished." },
  ];
  const started = await start(t, script, { options: ["--permissions", "allow"], extra: [] });
  await assertCompletes(started, "Finished.");
  assert.ok(started.box.has("later"));
});

test("a message during the last request gets another turn, and both turns' tokens count", async (t) => {
  const first = async () => {
    await started.run.say({ content: "/cost is wrong in the docs." });
    return { text: "Tests done." };
  };
  const started = await start(t, [first, { text: "Docs done." }]);
  await assertCompletes(started, "Docs done.");
  assert.equal(count(started.model.requests.at(-1), "/cost is wrong in the docs."), 1);
  assert.partialDeepStrictEqual((await started.run.record()).usage, [
    { inputTokens: 2 * USAGE.input, outputTokens: 2 * USAGE.output },
  ]);
});

test("a message that a hook blocks is undelivered, in a turn and between turns", async (t) => {
  const hook = { type: "command", command: "! grep -q Blocked || exit 2" };
  const settings = JSON.stringify({ hooks: { UserPromptSubmit: [{ hooks: [hook] }] } });
  const last = async () => {
    await run.say({ content: "Blocked again." });
    return { text: "Done." };
  };
  const script = [bash(`echo $$ > began; ${gate("go")}; sleep 0.5`), last];
  const extra = ["--settings", settings, ...claude.extra];
  const { box, cli, run, model } = await start(t, script, { extra });
  await box.written("began", START);
  await run.say({ content: "Blocked." });
  await run.say({ content: "Welcome." });
  box.write("go");
  await cli.exits(0);
  const { messages } = await worker.get(`${run.path}/messages`);
  assert.deepEqual(
    messages.map(({ state }) => state),
    ["opening", "undelivered", "delivered", "undelivered"],
  );
  assert.deepEqual(warnings(await run.chunks()), ["message.rejected", "message.rejected"]);
  const request = model.requests.at(-1);
  assert.deepEqual([count(request, "Blocked"), count(request, "Welcome.")], [0, 1]);
});
