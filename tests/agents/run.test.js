import assert from "node:assert/strict";
import { test } from "node:test";
import {
  acceptedMessages,
  ofType,
  PUBLISH,
  Sandbox,
  sleep,
  startWorker,
  until,
  values,
} from "../e2e/cli/support/index.js";
import { AGENTS, prepare } from "./agents.js";
import { USAGE } from "./model.js";
import { record } from "./record.js";

const worker = await startWorker();
const SHORT = { stall: "3s", warning: "2s" };
/** Longer than `stall` plus `warning`, counted from when the test has shortened them. */
const SILENT = "touch began; until [ -e shortened ]; do sleep 0.1; done; sleep 7; echo passed";

async function start(t, name, fixture, script, options = []) {
  const box = new Sandbox(t);
  const { model, env } = await prepare(t, name, box, script);
  const save = record(box, env, name, fixture);
  box.write("tools.json", JSON.stringify([PUBLISH]));
  const args = ["--agent", name, "--prompt", "Run the tests.", "--tools", "tools.json", ...options];
  return {
    box,
    model,
    save,
    ...(await box.create(worker, [...args, "--", ...AGENTS[name].extra], env)),
  };
}

/** The limits are short only while the command runs: a CLI may take seconds to start. */
async function shortenLimits({ box, run }) {
  await until(() => box.has("began"), { timeout: 120_000 });
  await run.until(({ watchdog }) => watchdog.open.length);
  await run.patch({ timeouts: SHORT });
  box.write("shortened");
}

for (const [name, agent] of Object.entries(AGENTS)) {
  test(`${name} completes a run through a silent command and a restart during a call`, async (t) => {
    const started = await start(t, name, "success", [
      { thinking: "Tests first.", text: "Let me run the tests.", call: agent.shell(SILENT) },
      { call: agent.hostTool("publish", { title: "Green" }) },
      { text: "All done." },
    ]);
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

    const { status, result, usage } = await run.record();
    assert.deepEqual([status, result], ["completed", "All done."]);
    assert.partialDeepStrictEqual(usage, [
      { inputTokens: 3 * USAGE.input, outputTokens: 3 * USAGE.output },
    ]);
    assert.equal((await run.calls()).length, 1);
    assert.match(JSON.stringify(model.requests.at(-1)), /Run the tests\..*published as number 7/);
    const messages = await acceptedMessages(await run.chunks());
    const said = (role) => messages.flatMap((m) => (m.role === role && m.content?.trim()) || []);
    assert.deepEqual(said("assistant"), ["Let me run the tests.", "All done."]);
    assert.deepEqual(said("tool"), ["passed", "published as number 7"]);
    save();
  });

  test(`${name} fails the run with the model's error`, async (t) => {
    const { cli, run, save } = await start(t, name, "failure", [
      { status: 400, error: "the model refused" },
    ]);
    await cli.exits(1);
    const { error } = await run.record();
    assert.equal(error.code, "agent_error");
    assert.match(error.message, /the model refused/);
    save();
  });
}

test("claude is waited for when it moves a command to the background and gives a result", async (t) => {
  const call = { name: "Bash", args: { command: SILENT, timeout: 2000 } };
  const script = [{ call }, { text: "Waiting." }, { text: "Tests passed." }];
  const started = await start(t, "claude", "background", script, ["--timeout", "grace=3s"]);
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
