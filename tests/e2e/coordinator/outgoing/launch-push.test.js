import assert from "node:assert/strict";
import { it } from "node:test";
import { RunAgentInputSchema } from "@ag-ui/core/schemas";
import {
  API_KEY,
  assertAtLeast,
  assertFails,
  assertRefused,
  beside,
  check,
  FINISHED,
  newSecret,
  PUBLISH,
  Run,
  respond,
  STARTED,
  startReceiver,
  startWorker,
  together,
  until,
  verify,
} from "../support/index.js";

/** Answers each run's launches with the statuses in its `metadata.replies`, and then with 202. */
function runner({ body }, response) {
  const attempt = launches(body).length - 1;
  const reply = body.metadata.replies?.[attempt] ?? body.metadata.always ?? 202;
  if (reply === "break") response.destroy();
  else if (reply !== "hang")
    respond(response, reply, { error: "No such repository" }, { location: "/elsewhere" });
}

const server = await startReceiver(runner);
const launches = ({ runId }) => server.requests.filter((request) => request.body.runId === runId);
const launched = (run, count = 1) => until(() => launches(run)[count - 1]);
const secret = newSecret();
const vars = {
  RUNNER_URL: `${server.url}/launch`,
  RUNNER_SECRET: secret,
  RUNNER_PARAMS: '{"model": "m1"}',
};
const worker = await startWorker({ vars });

together("a launch", () => {
  it("is a signed RunAgentInput with all that an agent needs to finish the run", async () => {
    const messages = [{ id: "1", role: "user", content: "Go" }];
    const run = await worker.createRun({ messages, metadata: { repo: "a/b" }, tools: [PUBLISH] });
    const request = await launched(run);
    const launch = verify(secret, request);
    const { runId, threadId, agentUrl, agentToken, bridgeUrl, bridgeToken } = run;
    assert.equal(request.path, "/launch");
    assert.partialDeepStrictEqual(launch, {
      runId,
      threadId,
      messages,
      metadata: { repo: "a/b" },
      agentUrl,
      agentToken,
      bridgeUrl,
      bridgeToken,
      model: "m1",
      toolExecUrl: `${worker.url}/tool-exec/${runId}`,
      toolExecToken: bridgeToken,
      toolDescriptors: [{ name: "publish", description: PUBLISH.description }],
    });
    RunAgentInputSchema.parse(launch);
    for (const kept of [API_KEY, run.viewerToken])
      assert.ok(!JSON.stringify(request).includes(kept));
    assert.partialDeepStrictEqual(await run.record(), {
      phase: "starting",
      agent: { state: "unknown" },
    });
    assert.equal((await new Run(worker, launch).append(FINISHED)).status, "completed");
  });

  it("is a valid RunAgentInput for a bare run, and for messages without ids", async () => {
    for (const body of [
      {},
      { messages: [{ role: "user", content: "Go" }], tools: [{ name: "bare" }] },
    ]) {
      RunAgentInputSchema.parse((await launched(await worker.createRun(body))).body);
    }
  });

  it("goes through a service binding, and RUNNER_PARAMS cannot replace its own keys", async (t) => {
    const RUNNER_PARAMS = { model: "m2", agentToken: "other" };
    const bound = await startWorker({ services: { RUNNER: server }, vars: { RUNNER_PARAMS } }, t);
    const run = await bound.createRun();
    assert.partialDeepStrictEqual((await launched(run)).body, {
      model: "m2",
      agentToken: run.agentToken,
    });
  });

  it("is not sent with launch false, while queued, after a cancel or after a 202", async () => {
    const first = await worker.createRun({ launch: false });
    const next = () => worker.createRun({ threadId: first.threadId });
    const [cancelled, queued] = [await next(), await next()];
    await cancelled.cancel();
    assert.deepEqual(launches(queued), []);
    await first.exit();
    await launched(queued);
    // A later launch is repeated, so any of these would have been.
    await launched(await worker.createRun({ ...beside(first), metadata: { replies: [503] } }), 2);
    assert.deepEqual(
      [first, cancelled, queued].map((run) => launches(run).length),
      [0, 0, 1],
    );
  });

  it("is retried while the runner is full or its answer is unclear", async () => {
    const run = await worker.createRun({ metadata: { replies: [429, 503, 500, "break"] } });
    await launched(run, 5);
    assert.equal(
      new Set(launches(run).map((request) => JSON.stringify(verify(secret, request)))).size,
      1,
    );
    assert.equal((await run.record()).status, "running");
  });

  it("fails the run when it is refused, with the runner's words, and frees the thread", async () => {
    const run = await worker.createRun({ metadata: { always: 422 } });
    const next = await worker.createRun({ threadId: run.threadId });
    assert.match(
      (await assertFails(run, "launch_failed")).error.message,
      /422.*No such repository/,
    );
    assert.equal(launches(run).length, 1);
    await launched(next);
  });

  for (const always of [503, "hang", 202]) {
    it(`ends in connect_timeout when the runner only gives ${always}`, async () => {
      const run = await worker.createRun({
        metadata: { always },
        timeouts: { connect: "2s", warning: "200ms" },
      });
      await assertFails(run, "connect_timeout");
      assertAtLeast(launches(run).length, 1);
    });
  }

  it("follows no redirect", async () => {
    const run = await worker.createRun({
      metadata: { always: 307 },
      timeouts: { connect: "2s", warning: "200ms" },
    });
    assert.equal((await run.ended()).status, "failed");
    assert.deepEqual([...new Set(launches(run).map((request) => request.path))], ["/launch"]);
  });

  it("is repeated for the same run and tokens if the coordinator dies before recording it", async (t) => {
    const own = await startWorker({ vars }, t);
    const run = await own.createRun({ metadata: { replies: ["hang"] } });
    const first = await launched(run);
    await own.restart();
    assert.deepEqual((await launched(run, 2)).body, first.body);
    const as = (name) => ({ body: STARTED, headers: { "runwarden-instance": name } });
    await check(run.agent("events", as("first")));
    await assertRefused(run.agent("events", as("second")), 409, "claimed");
  });
});
