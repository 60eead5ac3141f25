// A sandbox is lost in the middle of a command, and the retry finishes the work in another.
import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { after, describe, test } from "node:test";
import {
  checkpoints,
  checkpointWith,
  retried,
  settled,
  startLaunches,
} from "../e2e/cli/support/checkpoints.js";
import {
  gate,
  isAlive,
  ofType,
  planRunner,
  Run,
  sh,
  startWorker,
  until,
} from "../e2e/cli/support/index.js";
import { AGENTS, START } from "./agents.js";
import { DRIVERS } from "./drivers.js";
import { startModel } from "./model.js";
import { AgentSandbox } from "./sandbox.js";

const launches = await startLaunches({ after });
const worker = await startWorker({ vars: launches.vars });
const TASK = { retries: 1, messages: [{ id: "task", role: "user", content: "Pick a fruit." }] };

/** The model has the agent make an edit and then hang. After the loss, it has it read the edit. */
async function startScript(t, agent, outside) {
  const hang = `echo $$ > ${outside.path("command")}; exec sleep 100`;
  const model = await startModel([
    { text: "Writing it down.", call: agent.shell("echo apri''cot > fruit") },
    { call: agent.shell(hang) },
    { call: agent.shell("cat fruit") },
    { text: "All done." },
  ]);
  t.after(() => model.close());
  return model;
}

/** Kills the supervisor and the hung command, once a checkpoint has the edit and the conversation. */
async function lose(run, supervisor, outside) {
  const command = Number(await outside.written("command", START));
  await checkpointWith(run.api, run.threadId, [/apricot/, /Writing it down/, /"holds"/], START);
  const pid = await supervisor();
  const agents = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").match(/\d+/g);
  process.kill(pid, "SIGKILL");
  await until(() => !agents.some(isAlive));
  if (isAlive(command)) process.kill(command, "SIGKILL");
}

async function assertRecovered(run, retry, model, warnings = []) {
  assert.deepEqual(await settled(retry, START), warnings);
  const record = await retry.record();
  assert.partialDeepStrictEqual(record, {
    status: "completed",
    result: "All done.",
    retryOf: run.runId,
  });
  assert.equal((await run.record()).error.code, "agent_lost");
  assert.match(ofType(await retry.chunks(), "TOOL_CALL_RESULT").at(-1).content, /apricot/);
  const seen = JSON.stringify(model.requests[2]);
  assert.match(seen, /Pick a fruit\..*Writing it down\..*was lost.*checkpoint that is \d+ \w+ old/);
  assert.equal(seen.match(/Pick a fruit\./g).length, 1);
}

describe("a lost sandbox", { concurrency: 2 }, () => {
  const HOME_VARIABLES = { claude: "CLAUDE_CONFIG_DIR", codex: "CODEX_HOME" };

  // OpenCode and Gemini take long to start, so they run only when asked for.
  const isWanted = ({ name }) => HOME_VARIABLES[name] || process.env.RUNWARDEN_ALL_AGENTS;

  for (const driver of DRIVERS.filter(isWanted)) {
    const { name } = driver;
    const agent = AGENTS[name];

    test(`${driver.title} goes on at another path, with another home`, async (t) => {
      const outside = new AgentSandbox(t);
      const model = await startScript(t, agent, outside);
      const args = ["--agent", name, "--checkpoint", "1s", "--", ...driver.args, ...agent.extra];
      const [first, second] = ["first", "second"].map((home) => ({
        box: new AgentSandbox(t),
        env: agent.environment(outside.path(home), model.url),
      }));
      // In the second sandbox, only its own variable leads to the agent's home.
      if (HOME_VARIABLES[name]) {
        second.env[HOME_VARIABLES[name]] = outside.path(`second/.${name}`);
        second.env.HOME = outside.folder;
      }

      const run = await worker.createRun(TASK);
      const cli = first.box.join(run, args, first.env);
      await lose(run, () => cli.child.pid, outside);
      for (const folder of [first.box.folder, first.env.HOME]) {
        rmSync(folder, { recursive: true, maxRetries: 5 });
      }

      const retry = await launches.run(worker, await retried(run));
      await second.box.join(retry, args, second.env).exits(0);
      await assertRecovered(run, retry, model, driver.warnings);
      assert.equal(second.box.read("fruit"), "apricot\n");
    });
  }

  for (const name of Object.keys(HOME_VARIABLES)) {
    test(`${name} goes on under serve, with no help`, async (t) => {
      const agent = AGENTS[name];
      const box = new AgentSandbox(t);
      const model = await startScript(t, agent, box);
      const buildImage = () => agent.environment(box.path("home"), model.url);
      const config = [
        'checkpoint = "1s"',
        `setup = 'echo $PPID > ${box.path("supervisor")}'`,
        `[agent]\nname = "${name}"\nargs = ${JSON.stringify(agent.extra)}`,
      ];
      box.write("runner.toml", config.join("\n"));
      const runner = await planRunner();
      await box.serve(runner, "runner.toml", [], buildImage());
      const own = await startWorker({ vars: runner.vars }, t);

      const run = await own.createRun(TASK);
      await lose(run, () => Number(box.read("supervisor")), box);
      for (const folder of ["home", "runner/threads", "runner/checkpoints"]) {
        rmSync(box.path(folder), { recursive: true, maxRetries: 5 });
      }
      buildImage();
      await assertRecovered(run, new Run(own, { runId: await retried(run) }), model);
    });
  }

  test("an agent that comes back is stopped, and cannot overwrite the checkpoint", async (t) => {
    const [first, second] = [1, 2].map(() => new AgentSandbox(t));
    const start = (box, run, script) => box.join(run, ["--checkpoint", "1s", ...sh(script)]);
    const run = await worker.createRun({ ...TASK, threadId: "return" });
    const cli = start(first, run, `echo apricot > fruit; echo $$ > pid; ${gate("never")}`);
    const agent = await first.written("pid");
    await checkpointWith(worker, "return", [/apricot/, /folder\/pid/]);
    cli.child.kill("SIGSTOP");
    try {
      const retry = await launches.run(worker, await retried(run));
      const next = start(second, retry, `cat fruit > seen; echo banana > fruit; ${gate("go")}`);
      await checkpointWith(worker, "return", [/banana/]);

      first.write("fruit", "rotten");
      cli.child.kill("SIGCONT");
      assert.notEqual(await cli.ended, 0);
      assert.equal(isAlive(agent), false);
      assert.equal((await checkpoints(worker, "return"))[0].runId, retry.runId);
      assert.doesNotMatch(await checkpointWith(worker, "return", [/banana/]), /rotten/);

      second.write("go");
      await next.exits(0);
      assert.deepEqual(await settled(retry), []);
      assert.equal(second.read("seen"), "apricot\n");
    } finally {
      cli.child.kill("SIGCONT");
    }
  });
});
