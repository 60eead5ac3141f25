import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  acceptedMessages,
  ofType,
  PUBLISH,
  ROOT,
  sleep,
  startWorker,
  until,
  values,
  warnings,
} from "../e2e/cli/support/index.js";
import { AGENTS, prepare, START } from "./agents.js";
import { DRIVERS, driversOf } from "./drivers.js";
import { USAGE } from "./model.js";
import { record } from "./record.js";
import { AgentSandbox } from "./sandbox.js";

const worker = await startWorker();
const SHORT = { stall: "3s", warning: "2s" };
/** Longer than `stall` plus `warning`, counted from when the test has shortened them. */
const SILENT = "touch began; until [ -e shortened ]; do sleep 0.1; done; sleep 7; echo passed";

/** `script` may be a function of the sandbox. With `fixture`, one-way output is recorded. */
async function start(t, driver, script, settings = {}) {
  const { name } = driver;
  const { fixture, options = [], extra = AGENTS[name].extra } = settings;
  const box = new AgentSandbox(t);
  const { model, env } = await prepare(t, name, box, script.call ? script(box) : script);
  const save = fixture && driver.isOneWay ? record(box, env, name, fixture) : () => {};
  box.write("tools.json", JSON.stringify([PUBLISH]));
  const args = ["--agent", name, "--prompt", "Run the tests.", "--tools", "tools.json", ...options];
  const created = await box.create(worker, [...args, "--", ...driver.args, ...extra], env);
  return { box, model, save, ...created };
}

/** A turn of the model that comes only after a silence longer than `stall` plus `warning`. */
const slowly = (box, turn) => async () => {
  box.write("began");
  await until(() => box.has("shortened"), { timeout: START });
  await sleep(7000);
  return turn;
};

/** The limits are short only while the command runs: a CLI may take seconds to start. */
async function shortenLimits({ box, run }) {
  await until(() => box.has("began"), { timeout: START });
  await run.until(({ watchdog }) => watchdog.open.length);
  await run.patch({ timeouts: SHORT });
  box.write("shortened");
}

for (const driver of DRIVERS) {
  const { title } = driver;
  const agent = AGENTS[driver.name];

  test(`${title} completes a run through a silent command and a restart during a call`, async (t) => {
    const started = await start(
      t,
      driver,
      [
        { thinking: "Tests first.", text: "Let me run the tests.", call: agent.shell(SILENT) },
        { call: agent.hostTool("publish", { title: "Green" }) },
        { text: "All done." },
      ],
      { fixture: "success" },
    );
    const { cli, run, model, save } = started;
    await shortenLimits(started);
    const { callId, args } = await run.call("pending");
    assert.deepEqual(args, { title: "Green" });
    assert.deepEqual(values(await run.chunks(), "runwarden.warning"), []);
    await run.patch({ timeouts: null });
    await worker.kill();
    await sleep(3000);
    await worker.restart();
    await run.answer(callId, { result: "published as number 7" });
    await cli.exits(0);

    const { status, result, usage, agent: declared } = await run.record();
    assert.equal(declared.can.includes("message"), !driver.isOneWay);
    assert.deepEqual([status, result], ["completed", "All done."]);
    assert.partialDeepStrictEqual(usage, [
      { inputTokens: 3 * USAGE.input, outputTokens: 3 * USAGE.output },
    ]);
    const reports = values(await run.chunks(), "supervisor.usage");
    const totals = ({ usage, done = false }) => `${usage[0].totalTokens} ${done}`;
    const isLive = driver.name !== "gemini" && !(driver.name === "codex" && driver.isOneWay);
    assert.deepEqual(
      [...new Set(reports.map(totals))],
      isLive ? ["120 false", "240 false", "360 true"] : ["360 true"],
    );
    assert.equal(reports.at(-1).costUsd > 0, Boolean(agent.knowsPrices));
    const timeOf = async (type) => ofType(await run.chunks(), type)[0].timestamp;
    const duration = (await timeOf("TOOL_CALL_RESULT")) - (await timeOf("TOOL_CALL_START"));
    assert.ok(duration > 5000, `the silent command seems to have taken ${duration} ms`);
    assert.equal((await run.calls()).length, 1);
    assert.match(JSON.stringify(model.requests.at(-1)), /Run the tests\..*published as number 7/);
    const messages = await acceptedMessages(await run.chunks());
    const said = (role) => messages.flatMap((m) => (m.role === role && m.content?.trim()) || []);
    assert.deepEqual(said("assistant"), ["Let me run the tests.", "All done."]);
    assert.deepEqual(said("tool"), ["passed", "published as number 7"]);
    save();
  });

  test(`${title} fails the run with the model's error`, async (t) => {
    const { cli, run, save } = await start(
      t,
      driver,
      [{ status: 400, error: "the model refused" }],
      {
        fixture: "failure",
      },
    );
    await cli.exits(1);
    const { error } = await run.record();
    assert.equal(error.code, "agent_error");
    assert.match(error.message, /the model refused/);
    save();
  });

  test(`${title} warns when its own permissions refuse a call`, async (t) => {
    const script = (box) => [{ call: agent.refused(box) }, { text: "I could not." }];
    const { box, cli, run } = await start(t, driver, script, { extra: [] });
    await cli.ended;
    const chunks = await run.chunks();
    assert.deepEqual(warnings(chunks), [...driver.warnings, "permission.denied"]);
    assert.equal(ofType(chunks, "TOOL_CALL_RESULT")[0].metadata.isError, true);
    assert.ok(!box.has("refused"));
    await acceptedMessages(chunks);
  });
}

async function assertSurvives(started, result) {
  await shortenLimits(started);
  await started.cli.exits(0);
  assert.partialDeepStrictEqual(await started.run.record(), { status: "completed", result });
  assert.deepEqual(values(await started.run.chunks(), "runwarden.warning"), []);
}

for (const driver of driversOf("codex")) {
  test(`${driver.title} survives reasoning in silence`, async (t) => {
    const script = (box) => [slowly(box, { thinking: "Hm.", text: "Thought through." })];
    await assertSurvives(await start(t, driver, script), "Thought through.");
  });
}

for (const driver of driversOf("opencode")) {
  test(`${driver.title} finishes behind a slow model, past a stop beside a call and an overflow`, async (t) => {
    const script = (box) => [
      { text: "Let me look.", call: AGENTS.opencode.shell("ls"), finish: "stop" },
      slowly(box, { status: 400, error: "This model's maximum context length is 100 tokens" }),
      { text: "Fixed." },
    ];
    const options = ["--timeout", "grace=2s"];
    await assertSurvives(await start(t, driver, script, { options }), "Fixed.");
  });
}

for (const driver of driversOf("claude")) {
  test(`${driver.title} logs a subagent with its tokens, a hook and a retry`, async (t) => {
    const args = { description: "Look", prompt: "Look around.", run_in_background: false };
    const script = [
      { status: 529, error: "overloaded" },
      { call: { name: "Agent", args: { ...args, subagent_type: "general-purpose" } } },
      { call: AGENTS.claude.shell("exit 3") },
      { text: "Nothing there." },
      { text: "Looked." },
    ];
    const hooks = { Stop: [{ hooks: [{ type: "command", command: "true" }] }] };
    const extra = ["--settings", JSON.stringify({ hooks }), ...AGENTS.claude.extra];
    const { cli, run, save } = await start(t, driver, script, { fixture: "subagent", extra });
    await cli.exits(0);
    const chunks = await run.chunks();
    const [{ subagentRunId }] = ofType(chunks, "SUBAGENT_STARTED");
    const [inner, outer] = (await acceptedMessages(chunks))
      .filter(({ role }) => role === "tool")
      .sort((a, b) => b.toolCallId.localeCompare(a.toolCallId));
    assert.partialDeepStrictEqual(inner, { subagentRunId, metadata: { isError: true } });
    assert.equal(outer.subagentRunId, undefined);
    assert.ok(ofType(chunks, "STEP_STARTED").some(({ stepName }) => stepName === "hook Stop"));
    assert.deepEqual(warnings(chunks), [...driver.warnings, "model.retry"]);
    assert.equal((await run.record()).usage[0].inputTokens, 4 * USAGE.input);
    save();
  });
}

test("the README's agent command edits a file", async (t) => {
  const box = new AgentSandbox(t);
  const write = { name: "Write", args: { file_path: box.path("fix.txt"), content: "fixed" } };
  const { env } = await prepare(t, "claude", box, [{ call: write }, { text: "Fixed." }]);
  const [, line] = /^runwarden run (--agent .*)$/m.exec(
    readFileSync(join(ROOT, "README.md"), "utf8"),
  );
  const args = [...line.matchAll(/"([^"]*)"|\S+/g)].map(([word, quoted]) => quoted ?? word);
  const { cli, run } = await box.create(worker, args, env);
  await cli.exits(0);
  assert.equal(box.read("fix.txt"), "fixed");
  assert.deepEqual(warnings(await run.chunks()), []);
});

for (const driver of driversOf("claude")) {
  test(`${driver.title} is waited for when it moves a command to the background and gives a result`, async (t) => {
    const call = { name: "Bash", args: { command: SILENT, timeout: 2000 } };
    const script = [{ call }, { text: "Waiting." }, { text: "Tests passed." }];
    const started = await start(t, driver, script, {
      fixture: "background",
      options: ["--timeout", "grace=3s"],
    });
    const { cli, run, save } = started;
    await shortenLimits(started);
    await cli.exits(0);
    const chunks = await run.chunks();
    assert.equal((await run.record()).result, "Tests passed.");
    assert.match(ofType(chunks, "TOOL_CALL_RESULT")[0].content, /moved to the background/);
    assert.deepEqual(values(chunks, "runwarden.warning"), []);
    await acceptedMessages(chunks);
    save();
  });
}
