import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { it } from "node:test";
import { gunzipSync } from "node:zlib";
import { check, Run, Worker } from "../support/index.ts";
import { asClaimant, observe } from "./observe.js";

const FIXTURES = join(import.meta.dirname, "fixtures");
// Observing a run lists its tools, which is activity.
const MOVING = ["updatedAt", "lastSeenAt"];

/** `value` without the keys that `shape` lacks, since later releases may add some. */
function like(shape, value) {
  if (!shape || typeof shape !== "object" || !value) return value;
  if (Array.isArray(shape)) return value.map((item, index) => like(shape[index], item));
  const keys = Object.keys(shape).filter((key) => !MOVING.includes(key));
  return Object.fromEntries(keys.map((key) => [key, like(shape[key], value[key])]));
}

for (const version of readdirSync(FIXTURES)) {
  it(`opens what format ${version} stored, whole, and its runs go on`, async (t) => {
    const folder = join(FIXTURES, version);
    const worker = await Worker.start();
    t.after(() => worker.stop());
    await worker.kill();
    for (const name of readdirSync(folder).filter((name) => name.endsWith(".gz"))) {
      const [className, id] = name.split(".");
      mkdirSync(dirname(worker.file(id, className)), { recursive: true });
      writeFileSync(worker.file(id, className), gunzipSync(readFileSync(join(folder, name))));
    }
    await worker.restart();

    const expected = JSON.parse(readFileSync(join(folder, "expected.json"), "utf8"));
    const { created, objects = {}, seen } = expected;
    const runs = created.map((run) => new Run(worker, run));
    assert.deepEqual(like(seen, await observe(worker, runs)), like(seen, seen));

    const [, live, queued, talking, saving] = runs;
    if (saving) {
      const bucket = await worker.bucket();
      for (const [key, text] of Object.entries(objects)) await bucket.put(key, text);
      const download = await worker.request("GET", `${saving.path}/artifacts/out/é.txt`);
      assert.equal(download.text, "artifact");
      await check(saving.agent("exit", asClaimant(saving)));
    }
    const say = (run) =>
      worker.request("POST", `/runs/${run.runId}/messages`, { body: { content: "hello" } });
    assert.equal((await say(live)).body.code, "not_supported");
    assert.equal((await say(queued)).status, 202);
    await talking?.exit();
    const { callId } = await live.call("approval");
    await live.answer(callId, { approve: true });
    await live.answer(callId, { result: "after the upgrade" });
    const rejoined = await live.callTool("gate", {}, { headers: { "idempotency-key": "gated" } });
    assert.equal(rejoined.body.result, "after the upgrade");
    await live.exit();
    await queued.until((record) => record.phase === "starting");
    const parent = seen.runs[0].checkpoints?.[0].checkpointId;
    const body = { type: "checkpoint", size: 1, parent };
    await check(queued.agent("uploads", { headers: { "idempotency-key": "k" }, body }));
  });
}
