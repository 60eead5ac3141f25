// The first release has no rescue settings and no secrets, and the current CLI must say so.

import assert from "node:assert/strict";
import { it } from "node:test";
import { Sandbox, sh, startWorker } from "../e2e/cli/support/index.js";
import { CURRENT, RELEASED } from "./builds.js";

it("the current CLI names the option that the released Worker is too old for", async (t) => {
  const worker = await startWorker({ build: RELEASED.worker }, t);
  const box = new Sandbox(t, CURRENT.cli);
  const env = { RUNWARDEN_URL: worker.url, RUNWARDEN_API_KEY: worker.key, DEPLOY: "a-value" };
  const { runId } = await worker.createRun();
  const refusals = [
    [["run", "--secret", "DEPLOY", ...sh("true")], "--secret"],
    [["run", "--budget", "2M", ...sh("true")], "--budget"],
    [["extend", runId, "--on-loop", "stop"], "--on-loop"],
    [["extend", runId, "--clock", "collect"], "the limit `collect`"],
  ].map(([args, option]) => box.start(args, env).refuses(RegExp(`too old for ${option}:`)));
  await Promise.all(refusals);

  const show = box.start(["show", runId], env);
  await show.exits(0);
  assert.match(show.stdout, /^on stall +stop$/m);
  assert.doesNotMatch(show.stdout, /nudges|on loop|retries|collect/);
});

it("the current CLI explains and extends a run on the released Worker", async (t) => {
  const worker = await startWorker({ build: RELEASED.worker }, t);
  const box = new Sandbox(t, CURRENT.cli);
  const env = { RUNWARDEN_URL: worker.url, RUNWARDEN_API_KEY: worker.key };
  const run = await worker.createRun({ timeouts: { stall: "100ms", run: "5m", warning: "1h" } });
  await run.append({ type: "RUN_STARTED" });
  await run.until(({ watchdog }) => watchdog.warned);
  const show = box.start(["show", run.runId], env);
  await show.exits(0);
  assert.match(show.stdout, /warned \(stall\), fails in /);

  const before = Date.now();
  await box.start(["extend", run.runId], env).exits(0);
  const { watchdog, timeouts } = await run.record();
  assert.deepEqual([watchdog.warned, timeouts.run], [false, "20m"]);
  assert.ok(watchdog.deadline >= before + 900_000);
});
