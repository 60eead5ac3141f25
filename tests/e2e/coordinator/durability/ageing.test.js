import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertBridgeWorks,
  assertRefused,
  assertStoresNothing,
  closed,
  erased,
  FINISHED,
  KIB,
  MIB,
  newSecret,
  repeat,
  respond,
  settledRun,
  startReceiver,
  startWorker,
  together,
  until,
} from "../support/index.js";

const shim = "tests/e2e/coordinator/support/aged.shim.js";
const DAY = 24 * 3_600_000;

together("after 24 hours", () => {
  it("a lingering bridge closes, whatever renews it", async (t) => {
    const worker = await startWorker({ shim }, t);
    const run = await activeRun(worker, { timeouts: { linger: "48h", warning: "1s" } });
    await run.append(FINISHED);
    const { finishedAt, bridge } = await run.record();
    assert.equal(bridge.closesAt, finishedAt + DAY);
    const restartWith = (left) =>
      worker.restart({ vars: { CLOCK_AHEAD_MS: bridge.closesAt - left - Date.now() } });
    await restartWith(300_000);
    await assertBridgeWorks(run);
    await restartWith(5000);
    await repeat(() => run.heartbeat(), closed(run));
    await assertRefused(run.callTool("publish"), 410, "closed", /24/);
  });

  it("a webhook and a clean-up that never succeed are given up, and the run can go", async (t) => {
    const dead = await startReceiver((_, response) => respond(response, 500, {}), t);
    const vars = { SCRIPT_URL: dead.url, WEBHOOK_URL: dead.url, WEBHOOK_SECRET: newSecret() };
    const worker = await startWorker({ shim, build: "tests/e2e/worker/build", vars }, t);
    const run = await settledRun(worker);
    await dead.waitFor(({ path }) => path === "/settled");
    await assertRefused(worker.request("DELETE", run.path), 409, "not_settled");
    await worker.restart({ vars: { ...vars, CLOCK_AHEAD_MS: DAY + 60_000 } });
    await until(async () => (await worker.request("DELETE", run.path)).status === 204);
    await erased(worker);
    await assertStoresNothing(worker);
  });
});

together("a thread that stores 8 GiB", () => {
  it("refuses new runs, and its live ones go on", async (t) => {
    const worker = await startWorker({ shim }, t);
    const run = await activeRun(worker);
    await worker.restart({ vars: { DATABASE_BYTES: 8 * KIB * MIB + 1 } });
    const refused = worker.request("POST", "/runs", { body: { threadId: run.threadId } });
    await assertRefused(refused, 429, "storage_full", /8 GiB/);
    await assertBridgeWorks(run);
    assert.equal((await run.append(FINISHED)).status, "completed");
  });
});
