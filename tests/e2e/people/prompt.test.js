import assert from "node:assert/strict";
import { test } from "node:test";
import { acp, Run, Sandbox, startWorker } from "../cli/support/index.js";
import { start } from "./support.js";

const worker = await startWorker();
const access = { RUNWARDEN_URL: worker.url, RUNWARDEN_API_KEY: worker.key };
const stored = async (run) => (await worker.get(`${run.path}/messages`)).messages;

/** Starts `runwarden run` on the scripted agent, and pipes text to it. */
async function runWith(t, prompt, piped) {
  const box = new Sandbox(t);
  const cli = box.start(["run", "--quiet", ...acp(prompt)], access);
  cli.child.stdin.end(piped);
  const [, runId] = await cli.says(/^runwarden: run (\S+)$/m);
  const heard = () =>
    box
      .read("prompts.jsonl")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).text);
  return { box, cli, heard, run: new Run(worker, { runId }) };
}

test("the prompt and the piped text are the opening message, and say adds to it", async (t) => {
  const { box, cli, heard, run } = await runWith(t, "wait never", "a log\n");
  await box.written("prompts.jsonl");
  const { code, stderr } = await start(worker, ["say", run.runId, "Stop", "--interrupt"]).done;
  assert.equal(code, 0, stderr);
  await cli.exits(0);
  assert.deepEqual(heard(), ["wait never\n\na log", "Stop"]);
  assert.deepEqual(
    (await stored(run)).map(({ state, content }) => [state, content]),
    [
      ["opening", "wait never\n\na log"],
      ["delivered", "Stop"],
    ],
  );
});

test("a prompt too large to store reaches the agent whole", async (t) => {
  // As JSON this is 9 MB, which is more than any request may hold.
  const piped = `${"\x01".repeat(1_500_000)}\nexit 0`;
  const { cli, heard, run } = await runWith(t, "Explain", piped);
  await cli.ended;
  assert.match(cli.stderr, /keeps only its start/);
  assert.ok(heard()[0] === `Explain\n\n${piped}`);
  assert.match((await stored(run))[0].content.slice(-40), /\[… \d+ more bytes\]$/);
});
