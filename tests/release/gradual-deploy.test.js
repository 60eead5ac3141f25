// A deploy on Cloudflare does not replace everything at once. For some minutes the router, the
// threads' objects and the index may each run either version, so every mixture must work.

import assert from "node:assert/strict";
import { it } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import {
  planRunner,
  Receiver,
  Run,
  startWorker,
  startWorkers,
  together,
  until,
} from "../e2e/cli/support/index.js";
import { CURRENT, RELEASED } from "./builds.js";

/** The exports that are still the released ones. */
const MIXTURES = {
  "the current router with the released objects": ["RunCoordinator", "RunIndex"],
  "the released router with the current objects": ["default"],
  "a released index alone": ["RunIndex"],
  "a current index alone": ["default", "RunCoordinator"],
  "released threads alone": ["RunCoordinator"],
  "current threads alone": ["default", "RunIndex"],
};

const keyed = (key) => ({ headers: { "idempotency-key": key } });
const note = (value) => ({ type: "CUSTOM", name: "note", value });
const ids = ({ runs }) => runs.map(({ runId }) => runId);

const mix = (exports) => ({
  build: CURRENT.worker,
  mixedWith: { build: RELEASED.worker, exports },
});
const workers = await startWorkers(MIXTURES, mix);

for (const [mixture, exports] of Object.entries(MIXTURES)) {
  const mixed = mix(exports);
  const worker = workers[mixture];

  together(mixture, () => {
    it("creates runs with and without a thread", async () => {
      const named = await worker.createRun({ threadId: "a thread/é", metadata: { n: 1 } });
      assert.partialDeepStrictEqual(await named.record(), {
        threadId: "a thread/é",
        metadata: { n: 1 },
      });
      assert.equal(named.agentUrl, `${worker.url}/_agent/${named.runId}`);
      const unnamed = [await worker.createRun(), await worker.createRun()];
      assert.notEqual(unnamed[0].threadId, unnamed[1].threadId);
      for (const run of unnamed) assert.equal((await run.record()).threadId, run.threadId);
    });

    it("gives the same run for the same Idempotency-Key, with and without a thread", async () => {
      for (const body of [{ threadId: "keyed" }, {}]) {
        const first = await worker.createRun(body, keyed("same"));
        assert.deepEqual(await worker.createRun(body, keyed("same")), first);
        assert.notEqual((await worker.createRun(body, keyed("other"))).runId, first.runId);
      }
      const body = { threadId: "keyed", metadata: { changed: true } };
      assert.equal((await worker.request("POST", "/runs", { body, ...keyed("same") })).status, 409);
    });

    it("refuses a wrong key and a wrong body", async () => {
      const create = (options) => worker.request("POST", "/runs", options);
      assert.equal((await create({ body: {}, token: "wrong" })).status, 401);
      assert.equal((await create({ body: { stall: "5m" } })).status, 400);
    });

    it("appends once, and shows the log to a viewer", async () => {
      const run = await worker.createRun();
      await run.append([note(0), note(1)], 0);
      assert.equal((await run.append([note(1), note(2)], 1)).offset, 3);
      await run.exit();
      assert.deepEqual((await run.chunks()).slice(0, -1), [0, 1, 2].map(note));
      const path = `${run.path}/stream?token=${run.viewerToken}`;
      const { text } = await worker.request("GET", path, { token: null });
      assert.match(text, /"value":2[\s\S]*"status":"completed"/);
    });

    it("hands a message to the agent, or refuses it if the router or the thread is released", async () => {
      const run = await worker.createRun();
      await run.agent("heartbeat", { headers: { "runwarden-can": "message" } });
      const sent = await worker.request("POST", `${run.path}/messages`, {
        body: { content: "Hi" },
      });
      const isReleased = exports.includes("default") || exports.includes("RunCoordinator");
      if (isReleased) return assert.equal(sent.status, 404);
      assert.equal(sent.status, 202, sent.text);
      const path = `/_agent/${run.runId}/messages?after=0`;
      const inbox = await worker.request("GET", path, { token: run.agentToken });
      assert.partialDeepStrictEqual(inbox.body.messages, [{ content: "Hi" }]);
    });

    it("lists a thread's runs, and all runs through the index", async () => {
      const first = await worker.createRun({ threadId: "listed" });
      await first.exit({ code: 1 });
      const second = await worker.createRun({ threadId: "listed" });
      assert.deepEqual(ids(await worker.get("/runs?threadId=listed")), [second.runId, first.runId]);
      const indexed = async (status) => ids(await worker.get(`/runs?status=${status}`));
      await until(async () => (await indexed("running")).includes(second.runId));
      await until(async () => (await indexed("failed")).includes(first.runId));
      assert.ok(!(await indexed("running")).includes(first.runId));
    });

    it("streams /ag-ui to the official client, and rejoins when it is repeated", async (t) => {
      // Only a runner is told the agent token of a run that /ag-ui creates.
      const runner = await Receiver.start();
      t.after(() => runner.stop());
      const { vars } = await planRunner();
      const worker = await startWorker({ ...mixed, vars: { ...vars, RUNNER_URL: runner.url } }, t);
      const play = async () => {
        const headers = { authorization: `Bearer ${worker.key}` };
        const agent = new HttpAgent({ url: `${worker.url}/ag-ui`, headers, threadId: "ag-ui" });
        await agent.runAgent({ runId: "the client's id" });
        return agent.messages.map(({ content }) => content);
      };
      const played = play();
      const run = new Run(worker, (await runner.waitFor(() => true)).body);
      await run.append([
        { type: "TEXT_MESSAGE_CHUNK", messageId: "m", role: "assistant", delta: "Hello" },
        { type: "RUN_FINISHED" },
      ]);
      assert.deepEqual(await played, ["Hello"]);
      assert.deepEqual(await play(), ["Hello"]);
      assert.deepEqual(ids(await worker.get("/runs?threadId=ag-ui")), [run.runId]);
    });

    it("takes over live runs and their keys from the release", async (t) => {
      const upgraded = await startWorker({ build: RELEASED.worker }, t);
      const bodies = [{ threadId: "live" }, {}];
      const runs = await Promise.all(bodies.map((body) => upgraded.createRun(body, keyed("k"))));
      for (const run of runs) await run.append(note(0), 0);
      const stages = [mixed, { build: CURRENT.worker, mixedWith: undefined }];
      for (const [stage, options] of stages.entries()) {
        await upgraded.restart(options);
        for (const [index, run] of runs.entries()) {
          assert.deepEqual(await upgraded.createRun(bodies[index], keyed("k")), run);
          await run.append(note(stage + 1), stage + 1);
        }
      }
      for (const run of runs) assert.deepEqual(await run.chunks(), [0, 1, 2].map(note));
    });
  });
}
