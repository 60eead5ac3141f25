import assert from "node:assert/strict";
import { it } from "node:test";
import {
  assertRefused,
  check,
  FINISHED,
  keyed,
  MIB,
  named,
  openLink,
  STARTED,
  startWatched,
  startWorker,
  together,
  until,
} from "../support/index.js";

const { worker, hook } = await startWatched({});
const CAN = { headers: { "runwarden-can": "message, interrupt" } };

const list = (run, options) => check(run.api.request("GET", `${run.path}/messages`, options));
const inbox = (run, after) =>
  run.api.request("GET", `/_agent/${run.runId}/messages?after=${after}`, { token: run.agentToken });
const receipt = ({ messageId }) => ({
  type: "CUSTOM",
  name: "agent.receipt",
  value: { messageId },
});

async function listening(api, body) {
  const run = await api.createRun(body);
  await check(run.agent("events", { body: STARTED, ...CAN }));
  return run;
}

together("messages", () => {
  it("reach an agent that reports over plain HTTP", async () => {
    const run = await listening(worker);
    assert.deepEqual((await run.record()).agent.can, ["message", "interrupt"]);
    const content = [
      { type: "text", text: "é\n'; DROP TABLE messages" },
      { type: "image", source: { type: "url", value: "u" } },
    ];
    const reply = await run.trySay({ content, interrupt: true });
    assert.deepEqual([reply.status, reply.body.state], [202, "queued"]);
    const { messageId } = reply.body;
    assert.equal((await run.heartbeat()).messages, 1);
    assert.deepEqual(await check(inbox(run, 0)), {
      messages: [{ number: 1, messageId, content, interrupt: true }],
      through: 1,
    });

    await run.append([receipt(reply.body), receipt(reply.body), receipt({ messageId: "none" })]);
    assert.partialDeepStrictEqual(await list(run), {
      messages: [{ messageId, role: "user", content, from: "app", state: "delivered" }],
      cursor: null,
    });
    const changes = await named(run, "runwarden.message");
    assert.deepEqual(
      changes.map(({ state }) => state),
      ["queued", "delivered"],
    );
    assert.deepEqual((await check(inbox(run, 0))).messages, []);
  });

  it("are announced on the link at once", async () => {
    const run = await worker.createRun();
    const link = await openLink(run, CAN);
    await check(run.trySay({ content: "hello" }));
    await until(() => link.frames.some((frame) => frame.type === "state" && frame.messages === 1));
    link.socket.close();
  });

  it("survive kill -9 at their largest, and a repeat of the request adds none", async (t) => {
    const own = await startWorker({}, t);
    const run = await listening(own);
    const content = "x".repeat(3 * MIB - 2);
    const first = await check(run.trySay({ content }, keyed("k")));
    await own.kill();
    await own.restart();
    assert.deepEqual(await check(run.trySay({ content }, keyed("k"))), first);
    const { messages } = await check(inbox(run, 0));
    assert.ok(messages.length === 1 && messages[0].content === content);
    await assertRefused(run.trySay({ content: `${content}x` }), 413, "too_large", /3 MiB/);
  });

  it("are reported by a webhook if the run ends first", async () => {
    const run = await listening(worker);
    const { messageId } = await check(run.trySay({ content: "too late" }));
    await run.append(FINISHED);
    const { message } = await hook(run, "message.undelivered");
    assert.deepEqual(message, { messageId, state: "undelivered", from: "app" });
    assert.deepEqual((await run.chunks()).at(-1), FINISHED);
    await assertRefused(run.trySay({ content: "later still" }), 409, "ended");
  });

  it("are refused by an agent that declared nothing", async () => {
    const run = await worker.createRun();
    await run.append(STARTED);
    assert.deepEqual((await run.record()).agent.can, []);
    await assertRefused(run.trySay({ content: "hello" }), 409, "not_supported");
    await assertRefused(inbox(run, 0), 409, "not_supported", /Runwarden-Can/);
  });

  it("can be read by a viewer, who sends none and sees opening ones only if they are shared", async () => {
    const messages = [
      { role: "system", content: "private" },
      { role: "user", content: "shared" },
    ];
    for (const [shareMessages, seen] of [
      [false, ["later"]],
      [true, ["shared", "later"]],
    ]) {
      const run = await listening(worker, { messages, shareMessages });
      const viewer = { token: run.viewerToken };
      await assertRefused(run.trySay({ content: "no" }, viewer), 401, "unauthorized");
      await check(run.trySay({ content: "later" }));
      const texts = (page) => page.messages.map(({ content }) => content);
      assert.deepEqual(texts(await list(run, viewer)), seen);
      assert.deepEqual(texts(await worker.get(`${run.path}/messages`)), [
        "private",
        "shared",
        "later",
      ]);
    }
  });
});
