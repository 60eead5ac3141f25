import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Sandbox, sh } from "../cli/support/index.js";
import { Receiver, Worker } from "../support/index.ts";
import { openTool, say, start } from "./support.js";

const runner = await Receiver.start();
const worker = await Worker.start({ services: { RUNNER: runner } });
after(() => Promise.all([worker.stop(), runner.stop()]));

async function command(args, exitCode = 0) {
  const { code, stdout, stderr } = await start(worker, args).done;
  assert.equal(code, exitCode, stderr);
  return stdout + stderr;
}

const usage = (totalTokens, costUsd) => ({
  type: "CUSTOM",
  name: "supervisor.usage",
  value: { usage: [{ model: "m", inputTokens: totalTokens, totalTokens }], costUsd },
});

test("run takes the settings as people type them, and show lists them with the files", async (t) => {
  const settings = "--nudges 0 --on-loop STOP --budget 1,500,000 --budget $2.50 --retries 1";
  const others = ["--timeout", "collect=10m", "--artifact", "*.txt", ...sh("seq 1000 > a.txt")];
  const { cli, run } = await new Sandbox(t).create(worker, [...settings.split(" "), ...others]);
  await cli.exits(0);
  assert.match(cli.stderr, /--retries has no effect here/);
  assert.partialDeepStrictEqual(await run.record(), {
    nudges: 0,
    onLoop: "stop",
    budget: { tokens: 1_500_000, usd: 2.5 },
    retries: 1,
  });
  const shown = await command(["show", run.runId]);
  assert.match(shown, /^limits .*, collect 10m$/m);
  assert.match(shown, /^nudges +0 of 0 used$/m);
  assert.match(shown, /^artifact +a\.txt \(3,893 bytes\)$/m);
});

test("extend raises a budget and no limit, and show counts against it", async () => {
  const run = await worker.createRun({ budget: { tokens: 500_000, usd: 5 } });
  await run.append([say("Hel"), usage(412_300, 1.25), say("lo")]);
  const shown = await command(["show", run.runId]);
  assert.match(shown, /^usage +412,300 tokens of 500,000 \(82%\)$/m);
  assert.match(shown, /^cost +\$1\.25 of \$5\.00 \(25%\)$/m);

  const before = await run.record();
  assert.match(
    await command(["extend", run.runId, "--budget", "2M", "--nudges", "5"]),
    /^nudges is now 5; budget is now 2,000,000 tokens and \$5\.00\. /,
  );
  assert.deepEqual((await run.record()).timeouts, before.timeouts);
  assert.match(await command(["extend", run.runId, "--budget", "5"], 2), /such as 5usd/);

  await run.append(usage(500_000, 5));
  assert.match(await command(["show", run.runId]), /^Failed .*\(over_budget\): it had spent/);
  const log = await command(["tail", run.runId, "--no-late"], 1);
  assert.match(log, /^! budget: .*^✗ over_budget: /ms);
  assert.doesNotMatch(log, /totalTokens/);
});

test("show names a loop, and extend lets it go on for a time or for good", async () => {
  const run = await worker.createRun({ onLoop: "stop", timeouts: { warning: "1m" } });
  const call = (_, index) =>
    [
      openTool("Bash"),
      { type: "TOOL_CALL_ARGS", delta: '{"command":"make"}' },
      { type: "TOOL_CALL_END" },
      { type: "TOOL_CALL_RESULT", messageId: `m${index}`, content: "error" },
    ].map((event) => ({ ...event, toolCallId: `c${index}`, timestamp: Date.now() }));
  await run.append(Array.from({ length: 12 }, call).flat());
  const shown = await command(["show", run.runId]);
  assert.match(shown, /^.*; looping \(Bash, 12 times\); .*warned \(loop\), fails in /);
  assert.match(await command(["extend", run.runId]), /; looping .*; warning in /);
  assert.equal((await run.record()).watchdog.warned, false);
  const extended = await command(["extend", run.runId, "--on-loop", "warn"]);
  assert.match(extended, /^onLoop is now warn\. .*; warning in /);
});

test("every command about a retried run names its successor", async () => {
  const run = await worker.createRun({ retries: 1 });
  await run.append(say("hi"));
  await run.exit({ error: { code: "supervisor_lost", message: "killed" } });
  const { retriedAs } = await run.ended();
  assert.match(retriedAs, /^run_/);
  for (const [args, exitCode] of [
    [["show", run.runId], 0],
    [["tail", run.runId], 1],
    [["extend", run.runId], 125],
    [["say", run.runId, "hello"], 125],
  ]) {
    assert.match(await command(args, exitCode), RegExp(`retried.* ${retriedAs}`));
  }
  assert.match(await command(["show", retriedAs]), RegExp(`^retry of +${run.runId}$`, "m"));
});
