import assert from "node:assert/strict";
import { after, test } from "node:test";
import { GATEWAY_REFUSALS, startProxy } from "../cli/support/proxy.js";
import { until, Worker } from "../support/index.ts";
import { FINISHED, openTool, say, start } from "./support.js";

const worker = await Worker.start();
after(() => worker.stop());

function tail(t, run, args = [], env = {}) {
  const process = start(worker, ["tail", run.runId, ...args], { env });
  t.after(() => process.child.kill());
  return process;
}

test("prints the log as it grows, and exits 0 when the run completes", async (t) => {
  const run = await worker.createRun();
  await run.append([say("Hel"), say("lo")]);
  const process = tail(t, run, ["-f"]);
  await process.says(/Hello/);
  await run.append([
    openTool("Bash"),
    { type: "TOOL_CALL_RESULT", toolCallId: "Bash", content: "ok" },
  ]);
  await run.exit();
  const { code, stdout, stderr } = await process.done;
  assert.deepEqual([code, stdout, stderr], [0, "Hello\n→ Bash \n← ok\n✓ finished\n", ""]);
});

test("exits 1 for a failed run and 3 for an aborted one", async (t) => {
  const [failed, aborted] = [await worker.createRun(), await worker.createRun()];
  await failed.exit({ code: 7 });
  await aborted.cancel({ force: true });
  assert.equal((await tail(t, failed).done).code, 1);
  assert.equal((await tail(t, aborted).done).code, 3);
});

test("waits for late events, says why, and marks them", async (t) => {
  const run = await worker.createRun({ timeouts: { stall: "200ms", warning: "200ms" } });
  const process = tail(t, run);
  await run.append(say("working\n"));
  await process.says(/agent may send more/);
  await run.append(say("all done\n"));
  await process.says(/all done/);
  assert.doesNotMatch((await tail(t, run, ["--no-late"]).done).stdout, /all done/);
  await run.exit();
  const { code, stdout } = await process.done;
  assert.equal(code, 1);
  assert.match(stdout, /^working\n! stalled: .*\n✗ stalled: .*\n── late.*\nall done\n$/);
});

test("resumes after a restart with every event once", async (t) => {
  const run = await worker.createRun();
  const process = tail(t, run, ["--json"]);
  await run.append([say("one"), say("two")]);
  await process.says(/two/);
  await worker.kill();
  await process.says(/retrying/);
  await worker.restart();
  await run.append([say("three"), FINISHED]);
  await run.exit();
  const { code, stdout } = await process.done;
  const frames = stdout.trimEnd().split("\n").map(JSON.parse);
  assert.equal(code, 0);
  assert.deepEqual(frames.slice(0, -1), await run.events());
  assert.deepEqual(frames.at(-1), { type: "status", record: await run.record() });
});

test("waits out a gateway's refusals", async (t) => {
  const proxy = await startProxy(t, worker);
  const run = await worker.createRun();
  await run.append(say("before\n"));
  const process = tail(t, run, [], { RUNWARDEN_URL: proxy.url });
  await process.says(/before/);
  await proxy.failWith(GATEWAY_REFUSALS, /stream/);
  await run.append(say("after\n"));
  await run.exit();
  const { code, stdout } = await process.done;
  assert.deepEqual([code, stdout], [0, "before\nafter\n✓ finished\n"]);
});

test("drops and resumes a silent stream, with a warning", async (t) => {
  const run = await worker.createRun();
  await run.append(say("before\n"));
  const process = tail(t, run, [], { SSE_INACTIVITY_TIMEOUT_SECONDS: "1" });
  await process.says(/before.*bridge\.sse_inactivity_timeout/s);
  await run.append(say("after\n"));
  await run.exit();
  const { code, stdout } = await process.done;
  assert.deepEqual([code, stdout], [0, "before\nafter\n✓ finished\n"]);
});

test("a bad inactivity limit falls back to the default, with a warning", async (t) => {
  const run = await worker.createRun();
  await run.exit();
  const { code, stderr } = await tail(t, run, [], { SSE_INACTIVITY_TIMEOUT_SECONDS: "0" }).done;
  assert.equal(code, 0);
  assert.match(stderr, /SSE_INACTIVITY_TIMEOUT_SECONDS.*using 120/);
});

test("--after skips events, and --json keeps large numbers", async (t) => {
  const run = await worker.createRun();
  await run.append('{"type":"A"} {"type":"B","n":18446744073709551615}');
  await run.exit();
  const { stdout } = await tail(t, run, ["--after", "0", "--json"]).done;
  assert.match(stdout, /^\{"seq":1,.*"n":18446744073709551615\}/);
  assert.equal((await tail(t, run, ["--after", "99"]).done).code, 0);
});

test("ends quietly when its reader leaves", async (t) => {
  const run = await worker.createRun();
  await run.append(say("first\n"));
  const process = tail(t, run);
  await process.says(/first/);
  process.child.stdout.destroy();
  await until(() => process.child.stdout.closed);
  await run.append(say("second\n"));
  const { code, stderr } = await process.done;
  assert.deepEqual([code, stderr], [141, ""]);
});
