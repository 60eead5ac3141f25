// Nudges, rules, secrets and files are newer than the release, so each side must do without them.

import assert from "node:assert/strict";
import { after, it } from "node:test";
import {
  gate,
  logged,
  output,
  Receiver,
  Sandbox,
  script,
  sh,
  startWorker,
  together,
  values,
} from "../e2e/cli/support/index.js";
import { CURRENT, RELEASED } from "./builds.js";

const webhooks = await Receiver.start();
const current = await startWorker({ build: CURRENT.worker, services: { WEBHOOK: webhooks } });
after(() => webhooks.stop());

const printed = (run) => logged(run, ({ name }) => name === "agent.output");
const custom = (name, value) => ({ type: "CUSTOM", name, value });

/** Runs one of the released commands for people, and gives what it printed. */
async function command(box, args, exitCode = 0) {
  const cli = box.start(args, { RUNWARDEN_URL: current.url, RUNWARDEN_API_KEY: current.key });
  await cli.exits(exitCode);
  return cli.stdout;
}

together("the released supervisor with the current Worker", () => {
  it("is never nudged, so a hung command fails its run", async (t) => {
    const run = await current.createRun({ nudges: 3 });
    const cli = new Sandbox(t, RELEASED.cli).join(run, sh(`echo ready; ${gate("never")}`));
    await printed(run);
    await run.patch({ timeouts: { stall: "500ms", tool: "500ms", warning: "500ms" } });
    await cli.ended;
    assert.partialDeepStrictEqual(await run.record(), {
      error: { code: "tool_timeout" },
      nudgesUsed: 0,
      agent: { state: "exited" },
    });
    assert.deepEqual((await current.get(`${run.path}/messages`)).messages, []);
  });

  it("fails a run that has secrets, and is not given them", async (t) => {
    const secret = "a-value-for-the-agent-only";
    const run = await current.createRun({ secrets: { DEPLOY_KEY: secret } });
    const cli = new Sandbox(t, RELEASED.cli).join(run, sh(`env; ${gate("never")}`));
    assert.notEqual(await cli.ended, 0);
    assert.equal((await run.record()).error.code, "secrets_unsupported");
    const seen = JSON.stringify([await run.chunks({ late: true }), cli.stdout, cli.stderr]);
    assert.ok(!seen.includes(secret));
  });

  it("is not waited for once it has ended its run", async (t) => {
    const box = new Sandbox(t, RELEASED.cli);
    const run = await current.createRun({ threadId: "not waited for" });
    const next = await current.createRun({ threadId: run.threadId });
    const cli = box.join(run, sh(`echo ready; ${gate("go")}`));
    await printed(run);
    assert.deepEqual((await run.record()).agent.can, []);
    box.write("go");
    await cli.exits(0);
    const { body } = await webhooks.waitFor(
      ({ body }) => body.type === "run.ended" && body.data.run.runId === run.runId,
    );
    assert.ok(!body.data.run.collecting);
    assert.equal((await next.record()).phase, "starting");
  });

  it("stops an agent that loops, under onLoop stop", async (t) => {
    const agent = script("ag-ui", ({ emit, hang }) => {
      for (let turn = 0; turn < 12; turn++) {
        const toolCallId = `c${turn}`;
        emit({ type: "TOOL_CALL_START", toolCallId, toolCallName: "Bash" });
        emit({ type: "TOOL_CALL_ARGS", toolCallId, delta: '{"command":"make"}' });
        emit({ type: "TOOL_CALL_END", toolCallId });
        emit({ type: "TOOL_CALL_RESULT", toolCallId, messageId: `m${turn}`, content: "failed" });
      }
      return hang();
    });
    const box = new Sandbox(t, RELEASED.cli);
    const run = await current.createRun({ onLoop: "stop", timeouts: { warning: "10m" } });
    const cli = box.join(run, agent);
    await run.until(({ watchdog }) => watchdog.warned);
    assert.match(await command(box, ["show", run.runId]), /warned \(custom\)/);
    await run.patch({ timeouts: { warning: "500ms" } });
    await cli.ended;
    assert.partialDeepStrictEqual(await run.record(), {
      error: { code: "loop" },
      agent: { state: "exited" },
    });
    assert.match(await command(box, ["tail", run.runId], 1), /loop/);
  });

  it("reads the record and the log of a run with usage, processes and a budget", async (t) => {
    const box = new Sandbox(t, RELEASED.cli);
    const run = await current.createRun({ threadId: "read", budget: { tokens: 100 }, retries: 2 });
    const spend = (totalTokens) =>
      run.append(custom("supervisor.usage", { usage: [{ totalTokens }], costUsd: 0.25 }));
    await run.append(custom("supervisor.processes", { busy: true }));
    await spend(90);
    const [warning] = values(await run.chunks(), "runwarden.warning");
    assert.equal(warning.code, "budget");
    assert.match(await command(box, ["show", run.runId]), /running/);
    assert.ok((await command(box, ["ls", "--thread", "read"])).includes(run.runId));
    await command(box, ["extend", run.runId, "1h", "--clock", "tool"]);
    assert.partialDeepStrictEqual(await run.record(), {
      timeouts: { tool: "2h" },
      budget: { tokens: 100 },
      retries: 2,
      costUsd: 0.25,
      agent: { processes: { busy: true } },
    });

    await spend(100);
    const tail = await command(box, ["tail", "--no-late", run.runId], 1);
    assert.ok(tail.includes(warning.message), tail);
    assert.match(tail, /over_budget/);
  });
});

it("the current supervisor does without files on the released Worker, and says so once", async (t) => {
  const worker = await startWorker({ build: RELEASED.worker }, t);
  const box = new Sandbox(t, CURRENT.cli);
  const options = ["--artifact", "*.txt", "--diff", "--checkpoint", "1s"];
  const agent = sh(`echo work >made.txt; echo ready; ${gate("go")}; echo done`);
  const { cli, run } = await box.create(worker, [...options, ...agent]);
  await printed(run);
  // Reconnecting must not repeat the warning.
  await worker.restart();
  box.write("go");
  await cli.exits(0);

  assert.partialDeepStrictEqual(await run.record(), {
    status: "completed",
    bridge: { state: "closed" },
  });
  const chunks = await run.chunks({ late: true });
  assert.deepEqual(output(chunks), ["ready", "done"]);
  assert.equal(cli.stderr.match(/too old/g)?.length, 1, cli.stderr);
  assert.equal(box.read("made.txt"), "work\n");
});
