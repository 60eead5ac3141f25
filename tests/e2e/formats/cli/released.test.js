// The files in fixtures/ were written by released builds of the CLI, through record.js.

import assert from "node:assert/strict";
import { cpSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { it } from "node:test";
import { gunzipSync } from "node:zlib";
import { check, planRunner, Sandbox, startWorker, together } from "../../cli/support/index.js";
import { CONVERSATION, installCodex } from "./codex.js";

const FIXTURES = join(import.meta.dirname, "fixtures");
/** How many of a spool's events the coordinator is given beforehand, as if it had stored them. */
const OVERLAP = 2;

/**
 * Unpacks a spool into the folder `spool` of a new sandbox, and makes a run that is waiting for it.
 * Only the spool's address and token are changed, to those of that run.
 */
async function unpackSpool(t, fixture) {
  const box = new Sandbox(t);
  const run = await (await startWorker({}, t)).createRun();
  mkdirSync(box.path("spool"));
  const manifest = JSON.parse(readFileSync(join(fixture, "spool.json"), "utf8"));
  manifest.agentUrl = run.agentUrl;
  manifest.agentToken &&= run.agentToken;
  box.write("spool/spool.json", JSON.stringify(manifest));
  box.write("spool/lock");

  const files = readdirSync(fixture).filter((name) => name.endsWith(".gz"));
  assert.ok(files.length > 1);
  const events = files.toSorted().flatMap((name) => {
    const text = gunzipSync(readFileSync(join(fixture, name))).toString();
    box.write(join("spool", basename(name, ".gz")), text);
    return text.trimEnd().split("\n").map(JSON.parse);
  });

  // A file's name is the number of events before it, which the spool no longer holds.
  const deleted = Number.parseInt(files.toSorted()[0], 10);
  const stored = [...Array(deleted).fill({ type: "EARLIER" }), ...events.slice(0, OVERLAP)];
  const headers = { "runwarden-instance": manifest.instance };
  await check(run.agent("events?offset=0", { body: stored, headers }));
  const delivered = async () => (await run.chunks()).slice(deleted);
  return { box, run, events, delivered };
}

for (const version of readdirSync(FIXTURES)) {
  const folder = join(FIXTURES, version);

  together(`the CLI's files of version ${version}`, () => {
    it("sends a kept spool whole, with its exit", async (t) => {
      const { box, run, events, delivered } = await unpackSpool(t, join(folder, "kept-spool"));
      await box.start(["send", "spool"]).exits(0);
      assert.deepEqual(await delivered(), events);
      assert.partialDeepStrictEqual(await run.record(), {
        status: "completed",
        result: { answer: 42 },
        agent: { exit: { code: 0 } },
      });
      assert.ok(!box.has("spool"));
    });

    it("sends a killed supervisor's spool whole", async (t) => {
      const { box, run, events, delivered } = await unpackSpool(t, join(folder, "abandoned-spool"));
      await box.start(["send", "spool"], { RUNWARDEN_AGENT_TOKEN: run.agentToken }).exits(0);
      // The coordinator adds the last event, a RUN_ERROR.
      assert.deepEqual((await delivered()).slice(0, -1), events);
      assert.equal((await run.record()).error.code, "supervisor_lost");
    });

    it("resumes a conversation of serve, and counts only the new tokens", async (t) => {
      const box = new Sandbox(t);
      const conversations = join(folder, "conversations");
      const thread = join("runner/threads", basename(readdirSync(conversations)[0], ".json"));
      cpSync(conversations, box.path("runner/conversations"), { recursive: true });
      mkdirSync(box.path(thread), { recursive: true });
      box.write(join(thread, "notes"), "from the first turn");

      const runner = await planRunner();
      const usage = { input_tokens: 1000, cached_input_tokens: 500, output_tokens: 100 };
      await box.serve(runner, "runner.toml", [], installCodex(box, usage));
      const worker = await startWorker({ vars: runner.vars }, t);
      const messages = [{ id: "2", role: "user", content: "two" }];
      const run = await worker.createRun({ threadId: "stored", messages });
      assert.partialDeepStrictEqual(await run.ended(), {
        status: "completed",
        usage: [{ inputTokens: 700, cachedInputTokens: 400, outputTokens: 40 }],
      });
      assert.equal(box.read(join(thread, "resumed")), CONVERSATION);
    });
  });
}
