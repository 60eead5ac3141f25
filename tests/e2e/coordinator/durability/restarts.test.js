import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertRefused,
  check,
  controlStalls,
  FINISHED,
  inPhase,
  keyed,
  note,
  notes,
  outcome,
  outdated,
  postMcp,
  rpc,
  STARTED,
  sdkClient,
  socketTail,
  startWatched,
  startWorker,
  together,
  toolResult,
  toolStart,
  warnings,
} from "../support/index.js";

for (const [trouble, disrupt] of [
  ["kill -9", (worker) => worker.restart()],
  ["eviction", (worker) => worker.evict()],
]) {
  together(
    `through ${trouble}`,
    () => {
      it("a silent tool call stays open, and its run completes", async (t) => {
        const worker = await startWorker({}, t);
        const run = await worker.createRun({ timeouts: { stall: "1s", warning: "200ms" } });
        await run.append([STARTED, toolStart("c1", "Bash")]);
        await run.append(note(1));
        await disrupt(worker);
        await controlStalls(run);
        assert.equal((await run.append([toolResult("c1"), FINISHED], 3)).status, "completed");
        assert.deepEqual(await warnings(run), []);
      });

      it("the record, the claim and the last activity are kept", async (t) => {
        const worker = await startWorker({}, t);
        const run = await activeRun(worker, { metadata: { n: 1 } });
        await run.patch({ timeouts: { stall: "7m" }, onStall: "detach" });
        const mine = { headers: { "runwarden-instance": "mine" } };
        for (const last of [
          () => run.agent("events", { body: toolStart("c1", "Bash"), ...mine }),
          () => run.agent("events", { body: note(1), ...mine }),
          () => run.agent("events", { body: toolResult("c1"), ...mine }),
          () => postMcp(run, rpc("tools/list")),
        ]) {
          await outdated(await run.record());
          await check(last());
          const record = await run.record();
          await disrupt(worker);
          assert.deepEqual(await run.record(), record, String(last));
        }
        await assertRefused(run.agent("heartbeat"), 409, "claimed");
      });

      it("a wedged agent and a hung tool are failed with no traffic, and can still publish", async (t) => {
        const { worker, hook } = await startWatched({}, t);
        const timeouts = { stall: "4s", tool: "5s", warning: "500ms" };
        const [wedged, hung] = [await activeRun(worker), await activeRun(worker)];
        await hung.append(toolStart("c1", "Bash"));
        const client = await sdkClient(wedged, t);
        for (const run of [wedged, hung]) await run.patch({ timeouts });
        await disrupt(worker);
        assert.equal((await hook(wedged, "run.ended")).run.error.code, "stalled");
        assert.match((await hook(hung, "run.ended")).run.error.message, /Bash/);
        const failed = await wedged.record();
        await disrupt(worker);
        const result = client.callTool({ name: "publish", arguments: {} });
        await wedged.answer((await wedged.call("pending")).callId, { result: "published" });
        assert.equal((await result).content[0].text, "published");
        await wedged.append(note("last words"), 1);
        await disrupt(worker);
        assert.partialDeepStrictEqual(await wedged.record(), { ...outcome(failed), lateEvents: 1 });
        assert.equal((await warnings(wedged)).length, 1);
      });

      it("a retried create or append still happens once", async (t) => {
        const worker = await startWorker({}, t);
        const run = await worker.createRun({}, keyed("k"));
        await run.append(notes(3), 0);
        await disrupt(worker);
        assert.deepEqual(await worker.createRun({}, keyed("k")), run);
        assert.equal((await run.append(notes(4), 0)).offset, 4);
        assert.deepEqual(await run.chunks(), notes(4));
      });

      it("the queue, a cancel and a lingering bridge carry on", async (t) => {
        const { worker, hook } = await startWatched({}, t);
        const first = await activeRun(worker);
        const second = await worker.createRun({
          threadId: first.threadId,
          timeouts: { linger: "3s" },
        });
        await first.cancel({ reason: "Enough" });
        await disrupt(worker);
        assert.equal((await first.heartbeat()).stop.reason, "Enough");
        assert.equal((await second.record()).phase, "queued");
        await first.exit();
        await inPhase(second, "starting");
        await second.append(FINISHED);
        await disrupt(worker);
        assert.equal((await hook(second, "run.settled")).run.bridge.state, "closed");
      });
    },
    2,
  );
}

together("an evicted object", () => {
  it("keeps its WebSocket tails, each at its place", async (t) => {
    const worker = await startWorker({}, t);
    const run = await activeRun(worker);
    const other = await activeRun(worker, { threadId: run.threadId, ifBusy: "parallel" });
    const tails = [await socketTail(run), await socketTail(run, "lastSeq=1&late=true")];
    for (const value of [1, 2]) {
      await worker.evict();
      await other.append(note("other"));
      await run.append(note(value));
    }
    await worker.evict();
    await run.append([FINISHED, note("late")]);
    await worker.evict();
    await run.exit();
    for (const tail of tails) assert.equal(await tail.ended(), 1000);
    assert.deepEqual(
      tails.map((tail) => tail.seqs()),
      [
        [0, 1, 2, 3],
        [2, 3, 4],
      ],
    );
  });
});
