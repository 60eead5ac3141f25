import assert from "node:assert/strict";
import { it } from "node:test";
import { isDeepStrictEqual } from "node:util";
import {
  activeRun,
  assertAtLeast,
  assertBridgeWorks,
  assertFails,
  assertRefused,
  assertStoresNothing,
  check,
  erased,
  FINISHED,
  note,
  notes,
  STARTED,
  settledRun,
  startWorker,
  together,
  until,
  withFaults,
} from "../support/index.js";

const ids = (runs) => runs.map((run) => run.runId);

/** Waits until the index gives exactly those runs. */
async function assertLists(worker, query, runs) {
  let found;
  await until(
    async () => {
      found = ids((await worker.get(`/runs?${query}`)).runs);
      return isDeepStrictEqual(found, ids(runs));
    },
    { describe: () => `${query} to list ${ids(runs)}, not ${found}` },
  );
}

together(
  "listing",
  () => {
    it("filters, newest first, from the index and within a thread", async (t) => {
      const worker = await startWorker({}, t);
      const body = { threadId: "t1", ifBusy: "parallel" };
      const completed = await settledRun(worker, body);
      const failed = await activeRun(worker, body);
      await failed.exit({ code: 1 });
      const waiting = await activeRun(worker, body);
      const reply = waiting.callTool("publish");
      const { callId } = await waiting.call("pending");
      const queued = await worker.createRun({ threadId: "t1" });
      for (const [query, runs] of [
        ["", [queued, waiting, failed, completed]],
        ["status=running", [queued, waiting]],
        ["status=failed", [failed]],
        ["phase=ended", [failed, completed]],
        ["phase=queued", [queued]],
        ["waiting=true", [waiting]],
        ["waiting=false&status=running", [queued]],
      ]) {
        assert.deepEqual(
          ids((await worker.get(`/runs?threadId=t1&${query}`)).runs),
          ids(runs),
          query,
        );
        await assertLists(worker, query, runs);
      }
      await waiting.answer(callId, { result: 1 });
      await reply;
      await assertLists(worker, "waiting=true", []);
      await waiting.patch({ timeouts: { stall: "100ms" } });
      await until(async () => (await worker.get("/runs?phase=active")).runs[0].warned);
      await check(worker.request("DELETE", failed.path));
      await assertLists(worker, "", [queued, waiting, completed]);
      for (const query of [
        "status=odd",
        "phase=odd",
        "waiting=odd",
        "limit=0",
        "cursor=odd",
        "colour=red",
      ]) {
        await assertRefused(
          worker.request("GET", `/runs?${query}`),
          400,
          "invalid_request",
          new RegExp(query.split("=")[0]),
        );
      }
    });

    it("pages 50 at a time, with no repeat or gap when runs are added meanwhile", async (t) => {
      const worker = await startWorker({}, t);
      const create = () => worker.createRun({ threadId: "t1" });
      const runs = await Promise.all(notes(60).map(create));
      for (const scope of ["", "threadId=t1"]) {
        await until(async () => (await worker.get("/runs?limit=100")).runs.length === runs.length);
        const expected = ids(runs).sort();
        const first = await worker.get(`/runs?${scope}`);
        runs.push(await create());
        const second = await worker.get(
          `/runs?${scope}&cursor=${encodeURIComponent(first.cursor)}`,
        );
        assert.deepEqual([first.runs.length, second.cursor], [50, null]);
        assert.deepEqual(ids([...first.runs, ...second.runs]).sort(), expected);
      }
    });

    it("does not write the index for each event", async (t) => {
      let requests = 0;
      const worker = await startWorker(
        await withFaults((where) => {
          if (where === "index") requests++;
        }, t),
        t,
      );
      const run = await activeRun(worker);
      await assertLists(worker, "phase=active", [run]);
      const before = requests;
      for (const event of notes(12)) await run.append(event);
      assert.equal(requests, before);
      // Entries reach the index in order, so any for those events would precede the cancel's.
      await run.cancel();
      let reads = 0;
      await until(async () => {
        reads++;
        return (await worker.get("/runs?phase=stopping")).runs.length;
      });
      assert.equal(requests - reads, before + 1);
    });

    for (const [trouble, fault] of [
      ["fails", "down"],
      ["hangs", new Promise(() => {})],
    ]) {
      it(`lets runs work while the index ${trouble}, and catches up after a restart`, async (t) => {
        let down = true;
        const worker = await startWorker(
          await withFaults((where) => down && where === "index" && fault, t),
          t,
        );
        const done = await settledRun(worker);
        const stalled = await activeRun(worker, {
          threadId: done.threadId,
          timeouts: { stall: "1s", warning: "200ms" },
        });
        await assertFails(stalled, "stalled");
        assert.deepEqual(
          ids((await worker.get(`/runs?threadId=${done.threadId}`)).runs),
          ids([stalled, done]),
        );
        const reply = await assertRefused(worker.request("GET", "/runs"), 503, "unavailable");
        assert.ok(reply.headers.get("retry-after"));
        await worker.kill();
        down = false;
        await worker.restart();
        await assertLists(worker, "phase=ended", [stalled, done]);
      });
    }
  },
  3,
);

together("retention", () => {
  it("deletes a run that long after its bridge closed, and spares the others", async (t) => {
    const worker = await startWorker({ vars: { RETENTION: "2s" } }, t);
    const lingering = await activeRun(worker);
    await lingering.append(FINISHED);
    const run = await activeRun(worker, { threadId: lingering.threadId });
    for (let i = 0; i < 300; i++) await run.append(note(i));
    const closing = Date.now();
    await run.exit();
    await until(async () => (await worker.request("GET", run.path)).status === 404);
    assertAtLeast(Date.now(), closing + 2000);
    await assertLists(worker, "", [lingering]);
    assert.deepEqual(await lingering.chunks(), [STARTED, FINISHED]);
  });

  it("applies to runs that settled before it was set", async (t) => {
    const worker = await startWorker({}, t);
    const run = await settledRun(worker);
    await assertLists(worker, "phase=ended", [run]);
    await worker.restart({ vars: { RETENTION: "1s" } });
    await until(async () => (await worker.request("GET", run.path)).status === 404);
    await assertLists(worker, "", []);
  });

  it("leaves nothing stored for a thread with nothing left, which can be used again", async (t) => {
    const worker = await startWorker({ vars: { RETENTION: "1s" } }, t);
    for (const round of [1, 2]) {
      const run = await activeRun(worker, { threadId: "t1" });
      await assertBridgeWorks(run);
      await assertLists(worker, "", [run]);
      await run.exit({ code: round });
      await assertLists(worker, "", []);
      await erased(worker);
      await assertRefused(worker.request("GET", run.path), 404, "not_found");
    }
    await assertStoresNothing(worker);
  });
});
