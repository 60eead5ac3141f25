import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertAtLeast,
  assertBridgeWorks,
  assertFails,
  assertRefused,
  check,
  controlStalls,
  FINISHED,
  inPhase,
  outcome,
  settledRun,
  startScripted,
  together,
  toolStart,
  until,
  warnings,
} from "../support/index.js";

const { worker, hook, asked, attempt } = await startScripted();
const QUICK = { stall: "500ms", warning: "200ms" };
const wedged = (metadata, on = worker) => activeRun(on, { metadata, timeouts: QUICK });

together("judge", () => {
  it("can add a rule of its own, which is warned and waited for like any other", async () => {
    const run = await activeRun(worker, {
      metadata: { budgetMs: 1000 },
      timeouts: { warning: "1s" },
    });
    const { run: record } = await hook(run, "run.ended");
    const [warning] = await warnings(run);
    assert.deepEqual(
      [warning.clock, record.error],
      ["custom", { code: "over_budget", message: "Out of budget" }],
    );
    assertAtLeast(warning.at, record.startedAt + 1000);
    assertAtLeast(record.finishedAt, warning.at + 1000);
    await assertBridgeWorks(run);
  });

  it("can spare a run", async () => {
    const run = await wedged({ exempt: true });
    await controlStalls(run);
    assert.deepEqual([(await run.record()).status, await warnings(run)], ["running", []]);
  });
});

together("fail_stalled_run", () => {
  it("is asked after the warning, and can reword the error", async () => {
    const reword = { code: "sandbox_gone", message: "The sandbox is gone" };
    const run = await wedged({ fail: [{ reword }] });
    assert.deepEqual((await run.ended()).error, reword);
    assert.partialDeepStrictEqual(asked(run, "fail")[0].body, {
      error: { code: "stalled" },
      run: { status: "running", watchdog: { warned: true } },
    });
    await assertBridgeWorks(run);
  });

  it("can extend the run, which is then warned afresh", async () => {
    const run = await wedged({ fail: [{ extendMs: 2000 }] });
    await assertFails(run, "stalled");
    const [, second] = await warnings(run);
    assertAtLeast(second.at, asked(run, "fail")[0].at + 2000);
    assert.equal(asked(run, "fail").length, 2);
  });

  it("loses to activity, or to an outcome, that comes while it thinks", async () => {
    for (const [event, status] of [
      [toolStart("c1", "Bash"), "running"],
      [FINISHED, "completed"],
    ]) {
      const run = await wedged({ fail: ["hold"] });
      const held = await attempt(run, "fail");
      await run.append(event);
      held.order("proceed");
      // The control's ruling is asked for, and heard, after this one.
      await controlStalls(run);
      assert.equal((await run.record()).status, status);
    }
  });

  for (const [trouble, order] of [
    ["errs", "err"],
    ["never returns", "hold"],
  ]) {
    it(`gives way to the default, with no traffic, if it ${trouble}`, async () => {
      const run = await wedged({ fail: [order] });
      assert.equal((await hook(run, "run.ended")).run.error.code, "stalled");
      assert.equal(asked(run, "fail").length, 1);
    });
  }

  it("delays no other run of the thread while it hangs", async () => {
    const run = await wedged({ fail: ["hold"] });
    await attempt(run, "fail");
    const other = await activeRun(worker, {
      threadId: run.threadId,
      ifBusy: "parallel",
      timeouts: QUICK,
    });
    const [first, second] = [await other.ended(), await run.ended()];
    assert.ok(first.finishedAt < second.finishedAt);
  });

  it("gives way to the default if it panics, and other runs go on", async (t) => {
    const own = await startScripted({ panics: true }, t);
    const bystander = await activeRun(own.worker);
    const run = await wedged({ fail: Array(10).fill("panic") }, own.worker);
    assert.equal((await own.hook(run, "run.ended")).run.error.code, "stalled");
    assert.match(own.worker.logs.join("\n"), /told to panic/);
    await assertBridgeWorks(run);
    assert.equal((await bystander.append(FINISHED, 1)).status, "completed");
  });

  it("is not waited for for ever after kill -9", async (t) => {
    const own = await startScripted({}, t);
    const run = await wedged({ fail: Array(10).fill("hold") }, own.worker);
    await own.attempt(run, "fail");
    await own.worker.restart();
    assert.equal((await own.hook(run, "run.ended")).run.error.code, "stalled");
  });
});

together("on_run_settled", () => {
  it("is called once the bridge has closed, and told whether the thread is idle", async () => {
    const first = await activeRun(worker);
    await first.append(FINISHED);
    const second = await activeRun(worker, { threadId: first.threadId });
    assert.deepEqual(asked(first, "settled"), []);
    for (const [run, threadIdle] of [
      [first, false],
      [second, true],
    ]) {
      await run.exit();
      assert.partialDeepStrictEqual((await attempt(run, "settled")).body, {
        threadIdle,
        run: { bridge: { state: "closed" } },
      });
    }
  });

  it("holds back new runs and deletion while it executes", async () => {
    const run = await settledRun(worker, { metadata: { settled: ["hold"] } });
    const held = await attempt(run, "settled");
    const [next, parallel] = await Promise.all(
      ["queue", "parallel"].map((ifBusy) => worker.createRun({ threadId: run.threadId, ifBusy })),
    );
    for (const waiting of [next, parallel]) assert.equal((await waiting.record()).phase, "queued");
    await assertRefused(worker.request("DELETE", run.path), 409, "not_settled");
    held.order("proceed");
    await inPhase(parallel, "starting");
    await check(worker.request("DELETE", run.path));
  });

  for (const [trouble, disrupt] of [
    ["kill -9", (own) => own.restart()],
    ["eviction", (own) => own.evict()],
  ]) {
    it(`is retried through six failures and ${trouble}, and the outcome stays`, async (t) => {
      const own = await startScripted({}, t);
      const run = await settledRun(own.worker, { metadata: { settled: Array(6).fill("err") } });
      const before = outcome(await run.record());
      await own.attempt(run, "settled", 3);
      await disrupt(own.worker);
      await own.attempt(run, "settled", 7);
      assert.deepEqual(outcome(await run.record()), before);
      await until(async () => (await own.worker.request("DELETE", run.path)).status === 204);
      assert.equal(own.asked(run, "settled").length, 7);
    });
  }

  it("is retried after it hangs or panics", async (t) => {
    const own = await startScripted({ panics: true }, t);
    const run = await settledRun(own.worker, { metadata: { settled: ["hold", "panic"] } });
    assert.equal((await own.attempt(run, "settled", 3)).body.run.status, "completed");
  });
});
