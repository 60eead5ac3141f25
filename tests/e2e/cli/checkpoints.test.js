// Checkpoints between the real supervisor and the real coordinator. What goes into an archive is
// tested natively, in cli/src/checkpoint/tests, and the real agents are in tests/agents.
import assert from "node:assert/strict";
import { globSync, linkSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { after, test } from "node:test";
import {
  checkpoints,
  checkpointWith,
  retried,
  settled,
  startLaunches,
} from "./support/checkpoints.js";
import {
  ACP_AGENT,
  gate,
  output,
  planRunner,
  Run,
  Sandbox,
  sh,
  startWorker,
  together,
  until,
  values,
} from "./support/index.js";

const launches = await startLaunches({ after });
const worker = await startWorker({ vars: launches.vars });
const SAVING = ["--checkpoint", "1h"];
const user = (content) => ({ id: content, role: "user", content });

/** Runs a command to its end on a thread, with checkpoints. */
async function turn(box, threadId, args, { code = 0, wrapper, body } = {}) {
  const run = await worker.createRun({ threadId, launch: false, ...body });
  await box.join(run, [...SAVING, ...args], {}, wrapper).exits(code);
  const warnings = await settled(run);
  const chunks = await run.chunks({ late: true });
  const said = values(chunks, "supervisor.warning").map(({ message }) => message);
  return { run, warnings, said: said.join("\n"), output: output(chunks).join("\n") };
}

const savers = async (threadId) => (await checkpoints(worker, threadId)).map(({ runId }) => runId);

async function damage({ runId, checkpointId, size }) {
  await (await worker.bucket()).put(`${runId}/${checkpointId}`, "x".repeat(size));
}

const prompts = (box, folder = ".") =>
  box.read(`${folder}/prompts.jsonl`).trim().split("\n").map(JSON.parse);

together("checkpoints", () => {
  test("a new sandbox gets the folder before setup, even from a failed run", async (t) => {
    const [first, second, third] = [1, 2, 3].map(() => new Sandbox(t));
    const work = "git init -q; echo cache > .gitignore; touch cache; echo one > file; exit 3";
    const failed = await turn(first, "folder", sh(work), { code: 3 });
    assert.deepEqual(failed.warnings, []);

    second.write("runwarden.toml", 'setup = "cp file seen-by-setup"');
    const next = await turn(second, "folder", sh("git status --short; cat seen-by-setup"));
    assert.deepEqual(next.warnings, []);
    assert.match(next.output, /\?\? file\n.*one$/s);
    assert.equal(second.has("cache"), false);

    // The agent never starts, so what `setup` has spoilt is not saved.
    third.write("runwarden.toml", 'setup = "rm file; exit 1"');
    await turn(third, "folder", sh("true"), { code: 1 });
    assert.deepEqual(await savers("folder"), [next.run.runId, failed.run.runId]);
  });

  test("an unchanged folder uploads nothing, where it was saved or where it was restored", async (t) => {
    const first = new Sandbox(t);
    const files = Number(process.env.RUNWARDEN_CHECKPOINT_FILES ?? 500);
    first.write("file", "text");
    for (let n = 0; n < files; n++) {
      if (n % 100 === 0) mkdirSync(first.path(`${n / 100}`));
      linkSync(first.path("file"), first.path(`${Math.floor(n / 100)}/${n}`));
    }
    const { run } = await turn(first, "unchanged", sh("true"));
    const second = new Sandbox(t);
    for (const box of [first, second, second]) {
      const count = await turn(box, "unchanged", sh("find [0-9]* -type f | wc -l"));
      assert.deepEqual([count.warnings, count.output], [[], String(files)]);
    }
    assert.deepEqual(await savers("unchanged"), [run.runId]);

    const changed = await turn(second, "unchanged", sh("echo next > 0/0"));
    assert.deepEqual(await savers("unchanged"), [changed.run.runId, run.runId]);
  });

  test("a damaged checkpoint gives way to the one before, and two leave a fresh start", async (t) => {
    const box = new Sandbox(t);
    await turn(box, "damage", sh("echo one > file"));
    await turn(box, "damage", sh("echo two > file"));
    await damage((await checkpoints(worker, "damage"))[0]);

    const fallback = await turn(new Sandbox(t), "damage", sh("cat file"));
    assert.deepEqual([fallback.output, fallback.warnings], ["one", ["checkpoint.damaged"]]);
    assert.match(fallback.said, /SHA-256.*Going back to the one before/);
    const mended = await turn(new Sandbox(t), "damage", sh("cat file"));
    assert.deepEqual([mended.output, mended.warnings], ["one", []]);

    await damage((await checkpoints(worker, "damage"))[0]);
    const fresh = await turn(new Sandbox(t), "damage", sh("ls; touch new"));
    assert.equal(fresh.output, "");
    assert.deepEqual(fresh.warnings, ["checkpoint.damaged", "checkpoint.damaged"]);
    assert.equal((await savers("damage"))[0], fresh.run.runId);
  });

  test("a folder that is stale, unrelated or could not be restored saves nothing", async (t) => {
    const [stale, unrelated, small] = [1, 2, 3].map(() => new Sandbox(t));
    await turn(stale, "guard", sh("echo old > file"));
    // The file is sparse, and its archive small, so only unpacking it passes the limit below.
    await turn(new Sandbox(t), "guard", sh("echo new > file; truncate -s 2M large"));
    const before = await checkpoints(worker, "guard");

    unrelated.write("file", "mine");
    for (const [box, content] of [
      [stale, "old"],
      [unrelated, "mine"],
    ]) {
      const { output, warnings } = await turn(box, "guard", sh("cat file; touch more"));
      assert.deepEqual([output, warnings], [content, ["checkpoint.stale_folder"]]);
    }
    const wrapper = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1024; exec "$@"', "-"];
    const full = await turn(small, "guard", sh("touch more"), { wrapper });
    assert.deepEqual(full.warnings, ["checkpoint.unrestored"]);
    assert.match(full.said, /cannot write "large"/);
    assert.deepEqual(readdirSync(small.folder).sort(), [".local", "more"]);
    assert.deepEqual(await checkpoints(worker, "guard"), before);
  });

  test("a run is refused once a later one has started, and its outcome stands", async (t) => {
    const box = new Sandbox(t);
    const run = await worker.createRun({ threadId: "parallel", launch: false });
    const cli = box.join(run, [...SAVING, ...sh(`echo 1 > started; ${gate("go")}`)]);
    await box.written("started");
    const body = { ifBusy: "parallel" };
    const later = await turn(new Sandbox(t), "parallel", sh("touch file"), { body });
    box.write("go");
    await cli.exits(0);
    assert.deepEqual(await settled(run), ["checkpoint.refused"]);
    assert.equal((await run.record()).status, "completed");
    assert.deepEqual(await savers("parallel"), [later.run.runId]);
  });

  test("a retry gets the messages that its conversation lacks, and a diff of all the work", async (t) => {
    const [first, second] = [1, 2].map(() => new Sandbox(t));
    const args = ["--checkpoint", "1s", "--diff", "--format", "acp", "--", ...ACP_AGENT];
    const run = await worker.createRun({
      threadId: "retry",
      retries: 1,
      messages: [user("wait a")],
    });
    const cli = first.join(run, args);
    cli.child.stdin.end();
    await first.written("prompts.jsonl");
    const { messageId } = await run.say({ content: "wait b" });
    first.write("a", "edited\n");
    await checkpointWith(worker, "retry", [new RegExp(`"${messageId}"`), /"text":"wait b"/]);
    cli.child.kill("SIGKILL");
    await run.say({ content: "Sent after the loss" });

    const retry = await launches.run(worker, await retried(run));
    const next = second.join(retry, args);
    next.child.stdin.end();
    await next.exits(0);
    assert.deepEqual(await settled(retry), []);
    const [opening, , resumed] = prompts(second);
    assert.equal(resumed.sessionId, opening.sessionId);
    assert.match(
      resumed.text,
      /^Sent after the loss\s+\[Runwarden\] .* was lost.* \d+ seconds? old/,
    );
    const diff = await worker.request("GET", `${retry.path}/artifacts/changes.patch`);
    assert.match(diff.text, /^\+edited$/m);
  });

  test("serve moves a stale folder aside, and retries in a folder that has survived", async (t) => {
    const runner = await planRunner();
    const own = await startWorker({ vars: runner.vars }, t);
    const [here, there] = [1, 2].map(() => new Sandbox(t));
    const command = `echo $PPID > ../../../pid; exec ${ACP_AGENT.join(" ")}`;
    const config = `checkpoint = "1h"\n[agent]\nrun = '${command}'\nformat = "acp"`;
    const folderOf = (box) => globSync("runner/threads/*", { cwd: box.folder })[0];
    const create = (text) => own.createRun({ threadId: "t", retries: 1, messages: [user(text)] });
    const turnAt = async (box, text) => {
      box.write("runner.toml", config);
      const serve = await box.serve(runner, "runner.toml");
      const warnings = await settled(await create(text));
      await serve.stop();
      return warnings;
    };
    assert.deepEqual(await turnAt(here, "one"), []);
    assert.deepEqual(await turnAt(there, "two"), []);
    const folder = folderOf(here);
    here.write(`${folder}/unsaved`, "work");
    assert.deepEqual(await turnAt(here, "three"), ["checkpoint.stale_folder"]);
    assert.equal(here.has(`${folder}/unsaved`), false);
    assert.equal(globSync("runner/stale/*/unsaved", { cwd: here.folder }).length, 1);

    await here.serve(runner, "runner.toml");
    const run = await create("wait never");
    await until(async () => (await run.chunks()).some(({ type }) => type === "TOOL_CALL_START"));
    process.kill(Number(here.read("pid")), "SIGKILL");
    assert.deepEqual(await settled(new Run(own, { runId: await retried(run) })), []);

    rmSync(here.path(folder), { recursive: true });
    assert.deepEqual(await settled(await create("last")), []);
    const heard = prompts(here, folder);
    assert.equal(new Set(heard.map(({ sessionId }) => sessionId)).size, 1);
    assert.match(
      heard.map(({ text }) => text).join("|"),
      /^one\|two\|three\|wait never\|\[Runwarden\] [^|]* folder survived[^|]*\|last$/,
    );
  });
});
