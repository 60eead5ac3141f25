// Records the files that a build of the CLI stores, as fixtures for later builds:
//   RUNWARDEN_BIN=PROGRAM node tests/e2e/formats/cli/record.js VERSION

import assert from "node:assert/strict";
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import {
  logged,
  planRunner,
  ROOT,
  Sandbox,
  script,
  startWorker,
  until,
} from "../../cli/support/index.js";
import { installCodex } from "./codex.js";

const folder = join(import.meta.dirname, "fixtures", process.argv[2]);

// It writes over 4 MiB before the outage and again during it. So the spool's first file has been
// deleted, its second is partly acknowledged, and its third is not at all.
const AGENT = script("ag-ui", async ({ fs, gate, write, finish }) => {
  const note = (value) => write(`${JSON.stringify({ type: "CUSTOM", name: "note", value })}\n`);
  const fill = async (when) => {
    for (let count = 0; count < 10; count++) await note(`${when} ${count} ${"é".repeat(250_000)}`);
    await note(when);
  };
  await fill("before");
  await gate("down");
  await fill("during");
  fs.writeFileSync("filled", "yes");
  await gate("end");
  finish({ answer: 42 });
});

/** Starts the agent, and lets it write on after the coordinator has gone. */
async function spoolDuringOutage(t) {
  const box = new Sandbox(t);
  const worker = await startWorker({}, t);
  const run = await worker.createRun();
  const cli = box.join(run, ["--quiet", "--dir", "state", "--teardown-timeout", "1s", ...AGENT]);
  await logged(run, ({ value }) => value === "before");
  const spool = box.path(join("state/spool", readdirSync(box.path("state/spool"))[0]));
  await until(() => !readdirSync(spool).includes(`${"0".repeat(20)}.ndjson`));
  await worker.kill();
  box.write("down");
  await box.written("filled");
  const has = (name) => readFileSync(join(spool, name), "utf8").includes('"during"');
  await until(() => readdirSync(spool).some(has));
  return { box, cli, spool };
}

function saveSpool(spool, name) {
  mkdirSync(join(folder, name), { recursive: true });
  for (const file of readdirSync(spool)) {
    const bytes = readFileSync(join(spool, file));
    for (const path of [ROOT, tmpdir(), process.execPath]) {
      assert.ok(!bytes.includes(path), `${file} holds ${path}, a path of this machine`);
    }
    if (file.endsWith(".ndjson")) writeFileSync(join(folder, name, `${file}.gz`), gzipSync(bytes));
    else writeFileSync(join(folder, name, file), bytes);
  }
}

test("a spool that its supervisor kept", async (t) => {
  const { box, cli, spool } = await spoolDuringOutage(t);
  box.write("end");
  await cli.says(/the spool is kept/);
  await cli.ended;
  saveSpool(spool, "kept-spool");
});

test("the spool of a supervisor that was killed", async (t) => {
  const { cli, spool } = await spoolDuringOutage(t);
  cli.child.kill("SIGKILL");
  await cli.ended;
  saveSpool(spool, "abandoned-spool");
});

test("a conversation of serve", async (t) => {
  const box = new Sandbox(t);
  const runner = await planRunner();
  const usage = { input_tokens: 300, cached_input_tokens: 100, output_tokens: 60 };
  await box.serve(runner, "runner.toml", [], installCodex(box, usage));
  const worker = await startWorker({ vars: runner.vars }, t);
  const messages = [{ id: "1", role: "user", content: "one" }];
  const run = await worker.createRun({ threadId: "stored", messages });
  assert.equal((await run.ended()).status, "completed");
  cpSync(box.path("runner/conversations"), join(folder, "conversations"), { recursive: true });
});
