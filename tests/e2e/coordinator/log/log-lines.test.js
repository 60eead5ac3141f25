import assert from "node:assert/strict";
import { it } from "node:test";
import {
  API_KEY,
  activeRun,
  inPhase,
  newSecret,
  notes,
  respond,
  startReceiver,
  startWorker,
  together,
  until,
  warned,
} from "../support/index.js";

const broken = await startReceiver((_, response) => respond(response, 503, {}));
const echo = await startReceiver(({ body }, response) =>
  respond(response, body.metadata.status, {
    bad: [body.agentToken, body.bridgeToken, body.modelKey],
  }),
);
const linesOf = (worker, run) => worker.jsonLogs().filter((line) => line.runId === run.runId);

together("the Worker's log", () => {
  it("has one JSON line for each change of phase, warning and closed bridge", async (t) => {
    const worker = await startWorker({}, t);
    const first = await activeRun(worker);
    const run = await worker.createRun({ threadId: first.threadId });
    await first.exit();
    await inPhase(run, "starting");
    await run.append(notes(50));
    await run.patch({ timeouts: { stall: "100ms" } });
    await warned(run);
    // A warned run keeps its object awake, so only a restart makes it load the run again.
    await until(() => linesOf(worker, run).some((line) => line.event === "run.warning"));
    await worker.restart();
    await run.cancel();
    await run.cancel();
    await run.exit();
    await until(() => linesOf(worker, run).some((line) => line.event === "bridge.closed"));
    assert.deepEqual(
      linesOf(worker, run).map(({ event, phase, code }) =>
        event === "run.warning" ? code : (phase ?? event),
      ),
      ["queued", "starting", "active", "stalled", "stopping", "ended", "bridge.closed"],
    );
    assert.equal(worker.jsonLogs().length, worker.logs.length, worker.logs.join("\n"));
  });

  it("has one for each failed delivery, and no secret or user's text", async (t) => {
    const vars = {};
    for (const target of ["RUNNER", "TOOLS", "WEBHOOK"]) {
      vars[`${target}_URL`] = `${broken.url}/${target}?key=private-query`;
      vars[`${target}_SECRET`] = newSecret();
    }
    const worker = await startWorker({ vars }, t);
    const run = await worker.createRun({
      tools: [{ name: "work" }],
      metadata: { key: "private-metadata" },
    });
    const failures = () => linesOf(worker, run).filter((line) => /failed/.test(line.event));
    await until(() => failures().length >= 2);
    await run.callTool("work", { key: "private-argument" });
    await worker.request("GET", `${run.path}?token=${run.viewerToken}`, { token: null });
    await run.exit();
    for (const target of [/launch|runner/, /tool|call/, /webhook/]) {
      await until(() => failures().some((line) => target.test(JSON.stringify(line))), {
        describe: () => `${target} in ${JSON.stringify(failures())}`,
      });
    }
    const secrets = [
      API_KEY,
      run.agentToken,
      run.bridgeToken,
      run.viewerToken,
      "whsec_",
      "private-",
    ];
    assert.deepEqual(
      worker.logs.filter((line) => secrets.some((secret) => line.includes(secret))),
      [],
    );
  });

  it("and the record keep out secrets that a runner's error repeats", async (t) => {
    const vars = { RUNNER_PARAMS: { modelKey: "private-model-key" } };
    const worker = await startWorker({ services: { RUNNER: echo }, vars }, t);
    for (const status of [422, 503]) {
      const run = await worker.createRun({
        metadata: { status },
        timeouts: { connect: "1s", warning: "200ms" },
      });
      const shown = JSON.stringify([await run.ended(), await run.events(), worker.logs]);
      for (const token of [run.agentToken, run.bridgeToken, "private-model-key"])
        assert.ok(!shown.includes(token), `after a ${status}`);
    }
  });
});
