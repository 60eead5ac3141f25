import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertRefused,
  FINISHED,
  note,
  postMcp,
  startWatched,
  startWorker,
  together,
  toolStart,
  toolsCall,
  until,
  withFaults,
} from "../support/index.js";

const WRITES = "^\\s*(INSERT|UPDATE|DELETE|REPLACE)";

together(
  "storage that fails",
  () => {
    for (const [what, pattern, times] of [
      ["every statement, more often than the runtime retries", "^(?!setAlarm)", 7],
      ["writes", WRITES, 2],
      ["everything, the alarm's own writes included", "^", 2],
    ]) {
      it(`inside the alarm does not stop the watchdog: ${what}`, async (t) => {
        let left = 0;
        const faults = await withFaults((where) => where === "alarm" && left-- > 0 && pattern, t);
        const { worker, hook } = await startWatched(faults, t);
        const run = await activeRun(worker);
        await until(async () => (await worker.get("/runs?phase=active")).runs.length);
        await run.patch({ timeouts: { stall: "3s", warning: "200ms" } });
        left = times;
        assert.equal((await hook(run, "run.ended")).run.error.code, "stalled");
        assert.ok(left < 0);
        assert.deepEqual(
          (await run.chunks()).map((chunk) => chunk.name ?? chunk.type),
          ["RUN_STARTED", "runwarden.warning", "RUN_ERROR"],
        );
      });
    }

    it("inside a request gives 503, and changes nothing in storage or in memory", async (t) => {
      let pattern;
      const worker = await startWorker(
        await withFaults((where) => where === "request" && pattern, t),
        t,
      );
      const run = await activeRun(worker);
      const before = await run.record();
      pattern = WRITES;
      for (const request of [
        () => run.agent("events?offset=1", { body: [toolStart("c1", "Bash"), FINISHED] }),
        () => postMcp(run, toolsCall("publish")),
        () => worker.request("POST", `${run.path}/cancel`),
      ]) {
        const reply = await request();
        assert.deepEqual(
          [reply.status, reply.headers.has("retry-after")],
          [503, true],
          String(request),
        );
      }
      pattern = undefined;
      assert.deepEqual([await run.record(), await run.calls()], [before, []]);
      assert.equal((await run.append([note(1), FINISHED], 1)).lastSeq, 2);
    });
  },
  4,
);

together("a schema newer than the build", () => {
  it("is refused and left alone, and works again once the build matches", async (t) => {
    const worker = await startWorker({}, t);
    const run = await activeRun(worker);
    await until(async () => (await worker.get("/runs?phase=active")).runs.length);
    const before = await run.record();
    const shiftVersion = async (by) => {
      await worker.kill();
      for (const className of ["RunCoordinator", "RunIndex"]) {
        worker.sql(
          worker.objects(className)[0],
          `UPDATE schema_version SET version = version + ${by}`,
          className,
        );
      }
      await worker.restart();
    };
    await shiftVersion(1);
    for (const reply of [
      worker.request("GET", run.path),
      worker.request("GET", "/runs"),
      worker.request("POST", "/runs", { body: { threadId: run.threadId } }),
      run.agent("events", { body: FINISHED }),
      run.callTool("publish"),
    ]) {
      assert.ok(
        (await assertRefused(reply, 503, "schema_too_new", /newer/)).headers.has("retry-after"),
      );
    }
    await shiftVersion(-1);
    assert.deepEqual(await run.record(), before);
    assert.equal((await run.append(FINISHED, 1)).status, "completed");
  });
});
