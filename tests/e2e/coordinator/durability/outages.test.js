import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertAtLeast,
  assertBridgeWorks,
  assertFails,
  assertRefused,
  FINISHED,
  keyed,
  named,
  note,
  notes,
  PUBLISH,
  passed,
  postMcp,
  repeat,
  respond,
  rpc,
  STARTED,
  socketTail,
  sseTail,
  startReceiver,
  startWatched,
  startWorker,
  together,
  toolStart,
  until,
  warned,
} from "../support/index.js";

/** How late an alarm must be for the coordinator to conclude that it was away. */
const LATE = 10_000;

/** Retries through an outage, as a supervisor does. */
const eventually = (action) => until(() => action().catch(() => false));

together(
  "an outage of the coordinator",
  () => {
    it("longer than a clock and its warning fails no agent that went on working", async (t) => {
      const worker = await startWorker({}, t);
      const timeouts = { stall: "4s", heartbeat: "4s", warning: "6s", linger: "4s" };
      const [working, alreadyWarned, ended, dead] = await Promise.all(
        notes(4).map(() => activeRun(worker, { timeouts })),
      );
      const { watchdog } = await repeat(
        () => Promise.all([working, ended, dead].map((run) => postMcp(run, rpc("ping")))),
        warned(alreadyWarned),
      );
      await working.heartbeat();
      await ended.append(FINISHED);
      await worker.kill();
      // By then each run's clock (4 s) and warning (6 s) have run out, and one alarm is late.
      await passed(Math.max(Date.now() + 4000 + 6000, watchdog.deadline + LATE));
      await worker.restart();
      // The coordinator judges the silence before the agents are back.
      await Promise.all([working, dead].map(warned));
      const comeBack = async (run) => {
        assert.equal((await run.append([note(1), toolStart("c1", "Bash")], 1)).status, "running");
        await assertBridgeWorks(run);
      };
      await Promise.all([comeBack(working), comeBack(alreadyWarned), assertBridgeWorks(ended)]);
      assert.equal((await working.append(FINISHED)).status, "completed");
      assert.partialDeepStrictEqual(await working.chunks(), [STARTED, note(1), FINISHED]);
      await assertFails(dead, "stalled");
    });

    it("that ends just after a warning's deadline leaves the agent time to answer", async (t) => {
      const worker = await startWorker({}, t);
      const run = await activeRun(worker, { timeouts: { stall: "1s", warning: "3s" } });
      const { deadline } = (await warned(run)).watchdog;
      await worker.kill();
      await passed(deadline);
      const back = Date.now();
      await worker.restart();
      assertAtLeast((await run.record()).watchdog.deadline, back + 8000);
      assert.equal((await run.append(FINISHED)).status, "completed");
    });

    it("in the middle of appends loses and repeats nothing", async (t) => {
      const worker = await startWorker({}, t);
      const run = await worker.createRun();
      let offset = 0;
      const kills = (async () => {
        for (let kill = 0; kill < 4; kill++) {
          const from = offset;
          await until(() => offset >= from + 100, { interval: 1 });
          await worker.restart();
        }
      })();
      let killing = true;
      kills.finally(() => {
        killing = false;
      });
      while (killing)
        offset = (await eventually(() => run.append(notes(10, offset), offset))).offset;
      assert.deepEqual(await run.chunks(), notes(offset));
    });

    it("keeps a call that waits, which its key joins again", async (t) => {
      const worker = await startWorker({}, t);
      const run = await activeRun(worker, { tools: [{ ...PUBLISH, approval: true }] });
      const reply = eventually(() => run.callTool("publish", {}, keyed("k")));
      const { callId } = await run.call("approval");
      await worker.restart();
      await run.answer(callId, { approve: true });
      await worker.restart();
      await run.answer(callId, { result: "published" });
      assert.equal((await reply).body.result, "published");
      await worker.restart();
      assert.equal((await run.callTool("publish", {}, keyed("k"))).body.result, "published");
      assert.equal((await run.calls()).length, 1);
    });

    it("gives a waiting call's caller a fresh stall window to come back, and no more", async (t) => {
      const { worker, hook } = await startWatched({}, t);
      const run = await worker.createRun({
        tools: [PUBLISH],
        timeouts: { stall: "3s", warning: "200ms" },
      });
      const cut = assert.rejects(run.callTool("publish", {}, keyed("k")));
      const { createdAt } = await run.call("pending");
      await worker.kill();
      await cut;
      // The outage outlasts the stall limit and the warning.
      await passed(createdAt + 3200);
      const restarted = Date.now();
      await worker.restart();
      assert.equal((await hook(run, "run.ended")).run.error.code, "stalled");
      const failed = (await named(run, "runwarden.call")).at(-1);
      assert.equal(failed.state, "failed");
      assertAtLeast(failed.at, restarted + 3000);
    });

    it("sends a call that it cut off again only if the tool is idempotent", async (t) => {
      let answering = false;
      const server = await startReceiver(
        (_, response) => answering && respond(response, 200, { result: "again" }),
        t,
      );
      const worker = await startWorker({ services: { TOOLS: server } }, t);
      const run = await activeRun(worker, {
        tools: [{ name: "read", idempotent: true }, { name: "pay" }],
      });
      const [read, pay] = ["read", "pay"].map((name) =>
        eventually(() => run.callTool(name, {}, keyed(name))),
      );
      await until(() => server.requests.length === 2);
      answering = true;
      await worker.restart();
      assert.equal((await read).body.result, "again");
      await assertRefused(pay, 422, "tool_failed", /unknown/);
      const sent = (name) =>
        server.requests.filter(({ body }) => body.name === name).map(({ body }) => body.callId);
      assert.deepEqual([sent("read"), sent("pay").length], [[sent("read")[0], sent("read")[0]], 1]);
    });

    it("cuts tails, which resume where they were", async (t) => {
      const worker = await startWorker({}, t);
      const run = await activeRun(worker);
      const tails = [await socketTail(run), await sseTail(run)];
      await Promise.all(tails.map((tail) => tail.frame(Boolean)));
      await worker.restart();
      assert.deepEqual(await Promise.all(tails.map((tail) => tail.ended())), [1006, "broken"]);
      await run.append([note(1), FINISHED]);
      for (const tail of [
        await socketTail(run, "lastSeq=0"),
        await sseTail(run, "", { headers: { "last-event-id": "0" } }),
      ]) {
        await tail.ended();
        assert.deepEqual(tail.seqs(), [1, 2]);
      }
    });
  },
  3,
);
