// Messages and prompts are newer than the release, so each side must do without them.

import assert from "node:assert/strict";
import { it } from "node:test";
import {
  acceptedMessages,
  acp,
  gate,
  logged,
  Sandbox,
  sh,
  startWorker,
  together,
} from "../e2e/cli/support/index.js";
import { CURRENT, RELEASED } from "./builds.js";

const current = await startWorker({ build: CURRENT.worker });
const released = await startWorker({ build: RELEASED.worker });

together("the released supervisor with the current Worker", () => {
  it("is sent no message, and its run says so", async (t) => {
    const box = new Sandbox(t, RELEASED.cli);
    const run = await current.createRun();
    const { messageId } = await run.say({ content: "Before the claim." });
    const cli = box.join(run, sh(`echo ready; ${gate("go")}`));
    await logged(run, ({ name }) => name === "agent.output");

    for (const interrupt of [false, true]) {
      const { status, body } = await run.trySay({ content: "After the claim.", interrupt });
      assert.deepEqual([status, body.code], [409, "not_supported"]);
    }
    const { messages } = await current.get(`${run.path}/messages`);
    assert.deepEqual(
      messages.map((message) => [message.messageId, message.state]),
      [[messageId, "undelivered"]],
    );
    box.write("go");
    await cli.exits(0);
    assert.equal((await run.record()).status, "completed");
  });
});

together("the current supervisor with the released Worker", () => {
  it("completes a two-way agent's run, and says once that it takes no messages", async (t) => {
    const worker = await startWorker({ build: RELEASED.worker }, t);
    const box = new Sandbox(t, CURRENT.cli);
    const { cli, run } = await box.create(worker, acp("wait go"));
    await logged(run, ({ type }) => type === "TOOL_CALL_START");
    // Reconnecting must not repeat the warning.
    await worker.restart();
    box.write("go");
    await cli.exits(0);

    const { status, result } = await run.record();
    assert.equal(status, "completed");
    assert.match(result, /heard: wait go/);
    assert.equal(cli.stderr.match(/too old to pass messages/g)?.length, 1, cli.stderr);
    await acceptedMessages(await run.chunks());
  });

  it("fails a run whose prompts were to be asked, before the agent starts", async (t) => {
    const box = new Sandbox(t, CURRENT.cli);
    const run = await released.createRun();
    await box.join(run, ["--permissions", "ask", ...acp("ask deploy")]).exits(125);
    assert.equal((await run.record()).error.code, "not_supported");
    assert.ok(!box.has("prompts.jsonl"));
  });
});

it("a released thread refuses a database that the current one has opened, and harms nothing", async (t) => {
  const worker = await startWorker({ build: RELEASED.worker }, t);
  const run = await worker.createRun();
  await worker.restart({ build: CURRENT.worker });
  const { messageId } = await run.say({ content: "Still there?" });

  await worker.restart({ build: RELEASED.worker });
  const { status, body } = await worker.request("GET", run.path);
  assert.deepEqual([status, body.code], [503, "schema_too_new"]);

  await worker.restart({ build: CURRENT.worker });
  const { messages } = await worker.get(`${run.path}/messages`);
  assert.partialDeepStrictEqual(messages, [{ messageId, state: "queued" }]);
});
