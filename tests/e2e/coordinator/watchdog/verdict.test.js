import assert from "node:assert/strict";
import { it } from "node:test";
import { activeRun, FINISHED, startWorker, together } from "../support/index.js";

const worker = await startWorker();
const verdictOf = async (run, token) =>
  (await worker.request("GET", `${run.path}?verdict=true`, { token })).body.verdict;
const extend = (run, extension) =>
  worker.request("PATCH", run.path, { body: { extend: extension } });

together("a run's verdict", () => {
  it("comes only when it is asked for, to the app and to a viewer", async () => {
    const run = await activeRun(worker, { timeouts: { stall: "1h" } });
    const record = await run.record();
    assert.equal(record.verdict, undefined);
    const next = { kind: "warning", clock: "stall", at: record.updatedAt + 3_600_000 };
    assert.deepEqual((await verdictOf(run)).next, next);
    assert.deepEqual((await verdictOf(run, run.viewerToken)).next, next);
    await run.append(FINISHED);
    assert.partialDeepStrictEqual(await verdictOf(run), { state: "completed", level: "good" });
    assert.equal((await worker.request("GET", `${run.path}?verdict=maybe`)).status, 400);
  });

  it("is of a hung run until that run is extended", async () => {
    const run = await activeRun(worker, { timeouts: { stall: "100ms", warning: "1h" } });
    const { watchdog } = await run.until((record) => record.watchdog.warned);
    const hung = await verdictOf(run);
    const failure = { kind: "failure", clock: "stall", at: watchdog.deadline };
    assert.partialDeepStrictEqual(hung, { state: "hung", next: failure });
    assert.equal((await extend(run, { by: "15 minutes" })).status, 200);
    const { state, next } = await verdictOf(run);
    assert.match(state, /^(working|quiet)$/);
    assert.ok(next.kind === "warning" && next.at >= hung.at + 900_000);
  });

  it("has no countdown while a call waits, and the call has its own deadline", async () => {
    const tools = [{ name: "publish", approval: true }];
    const run = await activeRun(worker, { tools, timeouts: { answer: "10m" } });
    const reply = run.callTool("publish");
    const { callId, createdAt, deadline } = await run.call("approval");
    assert.equal(deadline, createdAt + 600_000);
    const { state, next } = await verdictOf(run);
    assert.deepEqual([state, next], ["waiting", undefined]);

    await extend(run, { by: "15m" });
    assert.equal((await run.call("approval")).deadline, deadline + 900_000);
    await run.answer(callId, { approve: false });
    assert.equal((await run.call("failed")).deadline, undefined);
    await reply;
  });

  it("has no countdown without limits, and then there is nothing to extend", async () => {
    const run = await activeRun(worker, { timeouts: { stall: "none" } });
    assert.equal((await verdictOf(run)).next, undefined);
    const { status, body } = await extend(run, { by: "15m" });
    assert.equal(status, 400);
    assert.match(body.error, /no limit is counting down/);
  });

  it("is left out of lists, which give the coordinator's time and each run's cost", async () => {
    const run = await activeRun(worker, { threadId: "costed" });
    await run.append({ type: "CUSTOM", name: "supervisor.usage", value: { costUsd: 0.25 } });
    for (const query of ["", "?threadId=costed"]) {
      const before = Date.now();
      const { headers } = await worker.request("GET", `/runs${query}`);
      assert.ok(Math.abs(Number(headers.get("runwarden-time")) - before) < 60_000);
    }
    const [summary] = (await worker.get("/runs?threadId=costed")).runs;
    assert.deepEqual([summary.costUsd, summary.verdict], [0.25, undefined]);
  });
});
