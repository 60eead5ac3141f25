import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertFails,
  assertRefused,
  check,
  FINISHED,
  inPhase,
  note,
  notes,
  STARTED,
  startWorker,
  together,
  unique,
  until,
} from "../support/index.js";

const worker = await startWorker();
const after = (run, body) => worker.createRun({ threadId: run.threadId, ...body });
const phases = (...runs) => Promise.all(runs.map(async (run) => (await run.record()).phase));

together("a busy thread", () => {
  it("queues runs by default, and starts them one at a time, in order", async () => {
    const first = await activeRun(worker);
    const [second, third] = [await after(first), await after(first)];
    assert.deepEqual(await phases(second, third), ["queued", "queued"]);
    await first.append(FINISHED);
    await inPhase(second, "starting");
    assert.deepEqual(await phases(third), ["queued"]);
    await second.exit({ code: 1 });
    await inPhase(third, "starting");
  });

  it("starts exactly one of the runs that arrive at once", async () => {
    const thread = { threadId: unique() };
    const runs = await Promise.all(notes(10).map(() => after(thread)));
    assert.deepEqual((await phases(...runs)).sort(), [...Array(9).fill("queued"), "starting"]);
  });

  it("lets the agent of a queued run claim it and wait", async () => {
    const first = await activeRun(worker);
    const run = await after(first);
    const mine = { headers: { "runwarden-instance": "mine" } };
    assert.equal((await check(run.agent("heartbeat", mine))).phase, "queued");
    await assertRefused(run.agent("heartbeat"), 409, "claimed");
    await assertRefused(run.agent("events", { body: STARTED, ...mine }), 409, "queued");
    assert.partialDeepStrictEqual(await run.record(), {
      phase: "queued",
      lastSeq: -1,
      watchdog: { clock: null },
    });
  });

  it("aborts a queued run at once, and skips it", async () => {
    const first = await activeRun(worker);
    const [second, third] = [await after(first), await after(first)];
    assert.equal((await second.cancel()).status, "aborted");
    assert.equal((await second.chunks()).at(-1).type, "RUN_ERROR");
    assert.deepEqual(await phases(first, third), ["active", "queued"]);
    await first.exit();
    await inPhase(third, "starting");
  });

  it("refuses a run that asks for that, until it is free", async () => {
    const first = await activeRun(worker);
    const body = { threadId: first.threadId, ifBusy: "reject" };
    await assertRefused(worker.request("POST", "/runs", { body }), 409, "busy");
    assert.equal((await worker.get(`/runs?threadId=${first.threadId}`)).runs.length, 1);
    await first.exit();
    await inPhase(await worker.createRun(body), "starting");
  });

  it("interrupts the others, and starts when their agents have gone", async () => {
    const first = await activeRun(worker);
    const queued = await after(first);
    const urgent = await after(first, { ifBusy: "interrupt" });
    assert.deepEqual(await phases(first, queued, urgent), ["stopping", "ended", "queued"]);
    assert.ok((await first.heartbeat()).stop);
    await first.exit({ signal: "SIGTERM" });
    await inPhase(urgent, "starting");
    for (const run of [first, queued]) assert.equal((await run.record()).status, "aborted");
  });

  it("starts a parallel run at once, with a log of its own, and the queue waits for both", async () => {
    const first = await activeRun(worker);
    const queued = await after(first);
    const parallel = await after(first, { ifBusy: "parallel" });
    assert.equal((await parallel.append(note(1))).lastSeq, 0);
    await first.exit();
    // A run can be deleted once it has settled, and then nothing of it holds the queue back.
    await until(async () => (await worker.request("DELETE", first.path)).status === 204);
    assert.deepEqual([await phases(queued), await parallel.chunks()], [["queued"], [note(1)]]);
    await parallel.exit();
    await inPhase(queued, "starting");
  });
});

together("the next run", () => {
  const QUICK = { stall: "500ms", warning: "200ms" };

  it("waits for a stalled agent to exit", async () => {
    const first = await activeRun(worker, { timeouts: { ...QUICK, grace: "1h" } });
    await assertFails(first, "stalled");
    const body = { threadId: first.threadId, ifBusy: "reject" };
    await assertRefused(worker.request("POST", "/runs", { body }), 409, "busy");
    const next = await after(first);
    assert.deepEqual(await phases(next), ["queued"]);
    await first.exit({ signal: "SIGTERM" });
    await inPhase(next, "starting");
  });

  it("can interrupt a detached agent", async () => {
    const first = await activeRun(worker, { timeouts: QUICK, onStall: "detach" });
    await assertFails(first, "stalled");
    const next = await after(first, { ifBusy: "interrupt" });
    assert.ok((await first.heartbeat()).stop);
    await first.exit();
    await inPhase(next, "starting");
  });

  it("does not wait for a lost agent, whose bridge lingers", async () => {
    const first = await activeRun(worker, {
      timeouts: { heartbeat: "500ms", warning: "200ms", grace: "1h" },
    });
    const next = await after(first);
    await first.heartbeat();
    await inPhase(next, "starting");
    assert.partialDeepStrictEqual(await first.record(), {
      error: { code: "agent_lost" },
      bridge: { state: "lingering" },
    });
  });
});
