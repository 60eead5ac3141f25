import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { script, sh, startWorker, supervise, values } from "./support/index.js";

const worker = await startWorker();
const SPIN = "while :; do :; done";

/** An agent that starts the command in `$WORK`. With `$AGENT_SPINS` it is never idle itself. */
const AGENT = script("ag-ui", async ({ emit, hang }) => {
  const { spawn } = await import("node:child_process");
  emit({ type: "TOOL_CALL_START", toolCallId: "call", toolCallName: "shell" });
  spawn("sh", ["-c", process.env.WORK], { stdio: process.env.STDIO ?? "pipe" });
  // A third of a processor is far more than would count as busy.
  const spin = () => {
    for (const start = Date.now(); Date.now() < start + 30; );
  };
  if (process.env.AGENT_SPINS) setInterval(spin, 100);
  await hang();
});

/** The same agent behind a launcher that stays its parent, as `npx` does. */
const LAUNCHED = [...AGENT.slice(0, 3), "sh", "-c", '"$@"; exit', "-", ...AGENT.slice(3)];

async function assertReported(t, args, options, state) {
  const { box, run, cli } = await supervise(t, worker, args, options);
  const record = await run.until(({ agent }) => agent.processes, 90_000);
  const busy = state === "busy";
  assert.equal(record.agent.processes.busy, busy);
  assert.ok(record.updatedAt < record.agent.processes.since, "the report is not activity");
  assert.deepEqual(values(await run.chunks(), "supervisor.processes"), [{ busy }]);

  const access = { RUNWARDEN_URL: worker.url, RUNWARDEN_API_KEY: worker.key };
  const show = box.start(["show", run.runId], access);
  await show.exits(0);
  assert.match(show.stdout, RegExp(`^.* open for \\w+; commands ${state} for \\w+;`));
  assert.match(cli.stdout, RegExp(`^· its commands are ${state}$`, "m"));
}

describe("an agent's commands", { concurrency: 3 }, () => {
  test("a spinning child is busy, even if it shares the agent's stdout", (t) =>
    assertReported(t, AGENT, { env: { WORK: SPIN, STDIO: "inherit" } }, "busy"));

  test("a sleeping child is idle, whatever the agent and the background do", (t) => {
    const config = `[[command]]\nrun = '${SPIN}'\nbackground = true\n`;
    const env = { WORK: "sleep 600", AGENT_SPINS: "yes" };
    return assertReported(t, LAUNCHED, { config, env }, "idle");
  });

  test("a plain command that sleeps is idle", (t) =>
    assertReported(t, ["--", "sleep", "600"], {}, "idle"));

  test("a plain command counts itself, and its writing is work", (t) =>
    assertReported(t, sh("while sleep 0.5; do printf %09999d 0 > file; done"), {}, "busy"));

  test("children that are gone before any sample are busy", (t) => {
    const agent = script("ag-ui", async ({ emit }) => {
      const { execSync } = await import("node:child_process");
      emit({ type: "TOOL_CALL_START", toolCallId: "call", toolCallName: "shell" });
      for (let count = 0; count < 10_000; count++) execSync("seq 2000000", { stdio: "ignore" });
    });
    return assertReported(t, agent, {}, "busy");
  });

  test("a short run gains no event", async (t) => {
    const { cli, run } = await supervise(t, worker, sh("seq 100000 > /dev/null"));
    await cli.exits(0);
    assert.deepEqual(values(await run.chunks(), "supervisor.processes"), []);
  });
});
