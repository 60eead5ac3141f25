import assert from "node:assert/strict";
import { it } from "node:test";
import {
  assertFails,
  assertRefused,
  check,
  FINISHED,
  Run,
  STARTED,
  startReceiver,
  startWatched,
  together,
  toolStart,
  until,
  warnings,
} from "../support/index.js";

const runner = await startReceiver();
const { worker, hook } = await startWatched({
  services: { RUNNER: runner },
  // As wrangler passes a table under [vars].
  vars: {
    PRICES: { big: { input: 2, output: 10 } },
    NUDGES: 1,
    ON_LOOP: "STOP",
    BUDGET_USD: "five",
  },
});
const CAN = { headers: { "runwarden-can": "message, interrupt" } };

const custom = (name, value) => ({ type: "CUSTOM", name, value });
const inbox = async (run) => {
  const path = `/_agent/${run.runId}/messages`;
  return (await check(worker.request("GET", path, { token: run.agentToken }))).messages;
};
const sameCall = (toolCallId) => [
  toolStart(toolCallId, "Bash"),
  { type: "TOOL_CALL_ARGS", toolCallId, delta: '{"command":"make"}' },
  { type: "TOOL_CALL_RESULT", toolCallId, content: "no rule to make target" },
];

async function started(body, events = [STARTED]) {
  const run = await worker.createRun(body);
  await check(run.agent("events", { body: events, ...CAN }));
  return run;
}

together("rescuing a run", () => {
  it("takes the app's settings, and warns of a bad one", async () => {
    const config = await worker.get("/config");
    const { nudges, onLoop, budget, pricedModels, files } = config;
    assert.deepEqual(
      [nudges, onLoop, budget, pricedModels, files],
      [1, "stop", undefined, ["big"], true],
    );
    assert.match(config.warnings.join(), /BUDGET_USD: must be US dollars above 0, such as 5/);
    const body = { budget: { tokens: "lots" } };
    await assertRefused(
      worker.request("POST", "/runs", { body }),
      400,
      "invalid_request",
      /"500k"/,
    );
  });

  it("interrupts a hung agent and tells it why", async () => {
    const timeouts = { stall: "500ms", tool: "500ms", warning: "500ms" };
    const run = await worker.createRun({ timeouts });
    await check(run.agent("events", { body: toolStart("c", "Bash"), ...CAN }));
    const { message } = await hook(run, "run.nudged");
    assert.match(message.content, /stopped your tool call \("Bash"\)/);
    await run.append([custom("agent.receipt", { messageId: message.messageId }), FINISHED]);
    const { messages } = await worker.get(`${run.path}/messages`);
    assert.deepEqual(
      messages.map(({ from, state }) => [from, state]),
      [["watchdog", "delivered"]],
    );
    assert.equal((await run.record()).nudgesUsed, 1);
  });

  it("tells an agent of its loop, and fails it when the warning runs out", async () => {
    const calls = Array.from({ length: 10 }, (_, n) => sameCall(`c${n}`)).flat();
    const run = await started({ timeouts: { warning: "1h" } }, calls);
    assert.match((await inbox(run))[0].content, /in a loop/);
    await until(async () => (await warnings(run)).length);
    await run.patch({ timeouts: { warning: "100ms" } });
    await assertFails(run, "loop");
  });

  it("prices usage, and answers the report that spends the budget with a stop", async () => {
    const run = await started({ budget: { usd: "$0.01" } });
    const report = (outputTokens) =>
      run.append(
        custom("supervisor.usage", { usage: [{ model: "big", inputTokens: 500, outputTokens }] }),
      );
    assert.equal((await report(700)).stop, null);
    assert.equal((await run.record()).costUsd, 0.008);
    assert.equal((await hook(run, "run.warning")).warning.code, "budget");
    assert.equal((await report(900)).stop.reason, "over_budget");
  });

  it("launches a retry, which the first run's viewers can watch", async () => {
    const first = await started({ retries: 1, messages: [{ role: "user", content: "begin" }] });
    await first.say({ content: "and then" });
    await first.exit({ error: { code: "interrupted", message: "SIGTERM" } });
    const { retriedAs } = await first.record();
    const { body: launch } = await runner.waitFor(({ body }) => body.runId === retriedAs);
    assert.deepEqual(
      launch.messages.map(({ content }) => content),
      ["begin", "and then"],
    );
    const second = new Run(worker, launch);
    await second.append(STARTED);
    const seen = await check(worker.request("GET", second.path, { token: first.viewerToken }));
    assert.deepEqual([seen.retryOf, seen.phase], [first.runId, "active"]);
    assert.equal((await second.agent("heartbeat", { token: first.agentToken })).status, 401);
    const refusal = await assertRefused(first.trySay({ content: "x" }), 409, "ended");
    assert.equal(refusal.body.retriedAs, retriedAs);
  });
});
