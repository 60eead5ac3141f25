// The watchdog's nudges, loop detection and budgets, with the real agent CLIs.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  acceptedMessages,
  isAlive,
  sleep,
  startWorker,
  until,
  values,
  warnings,
} from "../e2e/cli/support/index.js";
import { AGENTS, prepare, START } from "./agents.js";
import { USAGE } from "./model.js";
import { AgentSandbox } from "./sandbox.js";

/** At this price, one of Codex's tokens costs a cent. */
const PRICES = JSON.stringify({ scripted: { input: 10_000, output: 10_000 } });
const worker = await startWorker({ vars: { PRICES } });
const REQUEST = USAGE.input + USAGE.output;
const HANG = 'sleep 600 & echo $$ $! > "$1"; wait';

/**
 * A command that hangs after its call has returned, and what the model does until it ends. Claude
 * moves it to the background, and is woken when it ends. Codex yields, and the model polls.
 */
const LINGERING = {
  claude: {
    call: (command) => ({ name: "Bash", args: { command, timeout: 1000 } }),
    wait: () => ({ text: "Waiting." }),
  },
  codex: {
    call: (cmd) => ({ name: "exec_command", args: { cmd, login: false, yield_time_ms: 250 } }),
    wait(request) {
      const [, id] = [...JSON.stringify(request.input).matchAll(/session ID (\d+)/g)].at(-1);
      return { call: { name: "write_stdin", args: { session_id: Number(id), chars: "" } } };
    },
  },
  opencode: { call: AGENTS.opencode.shell },
};

const never = () => new Promise(() => {});
const tokens = ({ usage = [] }) => usage.reduce((sum, { totalTokens }) => sum + totalTokens, 0);
const count = (request, text) =>
  JSON.stringify(request).split(JSON.stringify(text).slice(1, -1)).length - 1;

/** `settings` are those of `POST /runs`. */
async function start(t, name, script, settings = {}) {
  const box = new AgentSandbox(t);
  box.write("hang.sh", HANG);
  const { model, env } = await prepare(t, name, box, script);
  const messages = [{ id: "m", role: "user", content: "Run the tests." }];
  const run = await worker.createRun({ messages, ...settings });
  const cli = box.join(run, ["--agent", name, "--", ...AGENTS[name].extra], env);
  return { box, model, run, cli };
}

async function fromWatchdog(run) {
  const { messages } = await worker.get(`${run.path}/messages`);
  return messages.filter(({ from }) => from === "watchdog");
}

/** How many of the watchdog's messages a request to the model has. */
async function heard(run, request) {
  const texts = new Set((await fromWatchdog(run)).map(({ content }) => content));
  return [...texts].reduce((sum, text) => sum + count(request, text), 0);
}

/** The clock of each of the watchdog's warnings, or the code of its rule. */
async function warned(run) {
  const all = values(await run.chunks(), "runwarden.warning");
  return all.map(({ clock, code }) => (clock === "custom" ? code : clock));
}

/**
 * Waits until a command hangs, lets the `tool` clock run out, and gives the command's processes.
 * The limits are short only meanwhile, since a busy machine can be slow at any other time.
 */
async function runOut({ box, run }, file) {
  const pids = (await box.written(file, START)).split(" ");
  assert.deepEqual(pids.map(isAlive), [true, true]);
  const { nudgesUsed } = await run.record();
  await run.patch({ timeouts: { stall: "1s", tool: "1s", warning: "3s" } });
  const record = await run.until((now) => now.nudgesUsed !== nudgesUsed || now.error);
  if (!record.error) await run.patch({ timeouts: null });
  return pids;
}

describe("the watchdog", { concurrency: 2 }, () => {
  for (const [name, lingering] of Object.entries(LINGERING)) {
    const { shell } = AGENTS[name];

    test(`rescues ${name} from two hung commands and a loop, and lets its answer pass the budget`, async (t) => {
      const killed = Promise.withResolvers();
      let repeats = 0;
      const next = async (request) => {
        const told = await heard(run, request);
        if (told < 2) return lingering.wait(request);
        await killed.promise;
        if (told === 2) {
          if (++repeats > 60) return { status: 400, error: "the model was not told of its loop" };
          if (repeats > 10) await sleep(500);
          return { call: shell("echo the same") };
        }
        // The receipt follows the usage of all the earlier requests.
        await until(async () => (await fromWatchdog(run)).at(-1).state === "delivered");
        await run.patch({ budget: { tokens: tokens(await run.record()) + 1 } });
        return { text: "Gave up on those." };
      };
      const hang = [{ call: shell("sh hang.sh one") }, { call: lingering.call("sh hang.sh two") }];
      const started = await start(t, name, [...hang, next]);
      const { cli, model, run } = started;
      for (const file of ["one", "two"]) {
        if (file === "two" && lingering.wait) await until(() => model.requests.length > 2);
        const pids = await runOut(started, file);
        await until(() => !pids.some(isAlive));
      }
      // The end of the run would kill the commands too.
      assert.equal((await run.record()).status, "running");
      killed.resolve();

      await cli.exits(0);
      const record = await run.record();
      const expected = { status: "completed", result: "Gave up on those.", nudgesUsed: 2 };
      assert.partialDeepStrictEqual(record, expected);
      assert.equal(tokens(record), record.budget.tokens - 1 + REQUEST);
      assert.deepEqual([...new Set(await warned(run))], ["tool", "loop", "budget"]);
      assert.ok(repeats >= 10, `the model was told of a loop after ${repeats} calls`);
      assert.deepEqual(
        (await fromWatchdog(run)).map(({ state }) => state),
        ["delivered", "delivered", "delivered"],
      );
      assert.equal(await heard(run, model.requests[1]), 1);
      const chunks = await run.chunks();
      assert.deepEqual(warnings(chunks), []);
      await acceptedMessages(chunks);
    });

    test(`fails ${name} if its command hangs again after the last nudge`, async (t) => {
      const script = ["one", "two"].map((file) => ({ call: shell(`sh hang.sh ${file}`) }));
      const started = await start(t, name, script, { nudges: 1 });
      const pids = [...(await runOut(started, "one")), ...(await runOut(started, "two"))];
      await started.cli.ended;
      const record = await started.run.record();
      assert.partialDeepStrictEqual(record, { error: { code: "tool_timeout" }, nudgesUsed: 1 });
      assert.deepEqual(pids.filter(isAlive), []);
    });

    test(`shows what ${name} has used, while it works and after a cancel`, async (t) => {
      const { cli, model, run } = await start(t, name, [{ call: shell("true") }, never]);
      await until(() => model.requests.length === 2, { timeout: START });
      await run.until((record) => tokens(record) === REQUEST);
      await run.cancel();
      await cli.ended;
      const { status, usage } = await run.record();
      assert.equal(status, "aborted");
      const counts = { inputTokens: USAGE.input, outputTokens: USAGE.output };
      assert.partialDeepStrictEqual(usage, [{ model: model.requests[0].model, ...counts }]);
    });
  }

  test("stops a loop under onLoop stop, if telling the agent does not help", async (t) => {
    const again = async () => {
      if (model.requests.length > 100) return { status: 400, error: "the loop was not stopped" };
      if (model.requests.length > 10) await sleep(200);
      return { call: AGENTS.claude.shell("echo the same") };
    };
    const settings = { onLoop: "stop", timeouts: { warning: "3s" } };
    const { cli, model, run } = await start(t, "claude", [again], settings);
    await cli.ended;
    assert.equal((await run.record()).error.code, "loop");
    assert.deepEqual(await warned(run), ["loop"]);
    assert.equal((await fromWatchdog(run)).length, 1);
  });

  for (const [name, budget, expected] of [
    ["claude", { tokens: 2.2 * REQUEST }, {}],
    ["codex", { usd: (2.2 * REQUEST) / 100 }, { costUsd: (3 * REQUEST) / 100 }],
  ]) {
    test(`stops ${name} at the request that passes its budget`, async (t) => {
      const calls = [1, 2, 3].map((number) => ({ call: AGENTS[name].shell(`echo ${number}`) }));
      // The agent may have sent a fourth request by then, but the run must fail without its reply.
      const { cli, model, run } = await start(t, name, [...calls, never], { budget });
      await run.ended(START);
      await cli.ended;
      const record = await run.record();
      assert.partialDeepStrictEqual(record, { error: { code: "over_budget" }, ...expected });
      assert.equal(tokens(record), 3 * REQUEST);
      assert.ok(model.requests.length <= 4);
      assert.deepEqual(await warned(run), ["budget"]);
      assert.deepEqual(warnings(await run.chunks()), []);
    });
  }
});
