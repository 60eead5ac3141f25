import assert from "node:assert/strict";
import { it } from "node:test";
import {
  API_KEY,
  activeRun,
  assertAtLeast,
  assertBridgeWorks,
  assertFails,
  FINISHED,
  newSecret,
  note,
  outcome,
  PUBLISH,
  settledRun,
  startReceiver,
  startWorker,
  together,
  unique,
  until,
  verify,
  warnings,
} from "../support/index.js";

const secret = newSecret();
const failing = new Map();
const hooks = await startReceiver(({ body }, response) => {
  const failure = failing.get(body.data.run.metadata.receiver);
  if (failure !== "hang") response.writeHead(failure ?? 204, { location: "/elsewhere" }).end();
});
const vars = { WEBHOOK_URL: `${hooks.url}/hooks`, WEBHOOK_SECRET: secret };
const worker = await startWorker({ vars });

const received = (run, type) =>
  hooks.requests.filter(
    ({ body }) => body.data.run.runId === run.runId && (!type || body.type === type),
  );
const hook = async (run, type, count = 1) =>
  verify(secret, await until(() => received(run, type)[count - 1]));

/** The metadata of runs whose webhooks fail that way, and how to mend the receiver. */
function broken(failure) {
  const receiver = unique();
  failing.set(receiver, failure);
  return { metadata: { receiver }, mend: () => failing.delete(receiver) };
}

together("webhooks", () => {
  it("tell a run's whole story, signed, once each and with no token", async () => {
    const run = await activeRun(worker);
    await assertBridgeWorks(run);
    const waiting = await hook(run, "call.waiting");
    assert.partialDeepStrictEqual(waiting.data, {
      call: { name: "publish", state: "pending", args: {} },
      run: { waitingCalls: 1 },
    });
    assert.match(waiting.timestamp, /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z$/);

    await run.patch({ timeouts: { stall: "500ms", warning: "200ms" } });
    const warning = (await hook(run, "run.warning")).data.warning;
    const { at, ...logged } = (await warnings(run))[0];
    assert.deepEqual(warning, logged);
    assert.deepEqual(outcome((await hook(run, "run.ended")).data.run), outcome(await run.record()));

    await assertBridgeWorks(run);
    assert.deepEqual(received(run, "run.late_output"), []);
    await run.append(note(1));
    await run.append(note(2));
    await hook(run, "run.late_output");
    assert.deepEqual(received(run, "run.settled"), []);
    await run.exit();
    assert.partialDeepStrictEqual((await hook(run, "run.settled")).data, {
      threadIdle: true,
      run: { lateEvents: 2, bridge: { state: "closed" } },
    });

    // A thread sends its webhooks in order, so any other would come before the next run's.
    await hook(await settledRun(worker, { threadId: run.threadId }), "run.settled");
    const requests = received(run);
    assert.deepEqual(requests.map(({ body }) => body.type).sort(), [
      "call.waiting",
      "call.waiting",
      "run.ended",
      "run.late_output",
      "run.settled",
      "run.warning",
    ]);
    assert.equal(
      new Set(requests.map(({ headers }) => headers["webhook-id"])).size,
      requests.length,
    );
    for (const token of [run.agentToken, run.bridgeToken, run.viewerToken, API_KEY])
      assert.ok(!JSON.stringify(requests).includes(token));
  });

  it("say when the thread is not idle", async () => {
    const run = await activeRun(worker);
    await worker.createRun({ threadId: run.threadId });
    await run.exit();
    assert.equal((await hook(run, "run.settled")).data.threadIdle, false);
  });

  it("announce a call that waits for approval", async () => {
    const run = await activeRun(worker, { tools: [{ ...PUBLISH, approval: true }] });
    const reply = run.callTool("publish");
    const { call } = (await hook(run, "call.waiting")).data;
    assert.equal(call.state, "approval");
    await run.answer(call.callId, { approve: false });
    assert.equal((await reply).status, 422);
  });

  for (const status of [500, 404, 307]) {
    it(`are retried after a ${status}, with backoff and the same id, until one succeeds`, async () => {
      const { metadata, mend } = broken(status);
      const run = await activeRun(worker, { metadata });
      await run.append(FINISHED);
      await hook(run, "run.ended", 4);
      mend();
      await hook(run, "run.ended", 5);
      const requests = received(run, "run.ended");
      assertAtLeast(requests[4].at - requests[0].at, 1500);
      assert.equal(
        new Set(requests.map((r) => `${r.path} ${r.headers["webhook-id"]} ${r.text}`)).size,
        1,
      );
    });
  }

  it("to a receiver that hangs delay no run and no alarm", async () => {
    const body = { threadId: unique(), metadata: broken("hang").metadata };
    for (let i = 0; i < 8; i++) await settledRun(worker, body);
    const run = await activeRun(worker, {
      ...body,
      timeouts: { stall: "500ms", warning: "200ms" },
    });
    const record = await assertFails(run, "stalled");
    const first = hooks.requests.find(
      (request) => request.body.data.run.threadId === body.threadId,
    );
    assert.ok(!first.closed, "the run ended only after a delivery had timed out");
    assert.equal(record.lastSeq, 2);
    await until(() => first.closed);
  });

  it("outlive a restart with no traffic, and the run's deletion", async (t) => {
    const own = await startWorker({ vars }, t);
    const { metadata, mend } = broken(503);
    const run = await settledRun(own, { metadata });
    await until(async () => (await own.request("DELETE", run.path)).status === 204);
    await own.kill();
    mend();
    const since = Date.now();
    await own.restart();
    for (const type of ["run.ended", "run.settled"])
      await until(() => received(run, type).some(({ at }) => at > since));
  });
});
