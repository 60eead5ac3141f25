// Messages, interrupts and permission prompts, with each real agent CLI.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  acceptedMessages,
  gate,
  isAlive,
  sleep,
  startWorker,
  until,
  values,
  warnings,
} from "../e2e/cli/support/index.js";
import { AGENTS, prepare, START } from "./agents.js";
import { AgentSandbox } from "./sandbox.js";

const worker = await startWorker();
const PROMPT = "Run the tests.";

async function start(t, name, script, settings) {
  const { options = [], extra = AGENTS[name].extra, env, command } = settings;
  const box = new AgentSandbox(t);
  if (command) box.write("command.sh", command);
  const prepared = await prepare(t, name, box, script);
  const args = ["--agent", name, "--prompt", PROMPT, ...options, "--", ...extra];
  const created = await box.create(worker, args, { ...prepared.env, ...env });
  return { box, model: prepared.model, ...created };
}

/** How often a request to the model, which holds the whole conversation, has this text. */
const count = (request, text) => JSON.stringify(request).split(text).length - 1;

/** Kills the coordinator with SIGKILL, and waits until the supervisor has found the next one. */
async function restart(run) {
  await worker.kill();
  const killedAt = Date.now();
  await worker.restart();
  await run.until(({ agent }) => agent.lastSeenAt > killedAt);
}

/** The conversation has the prompt and then each message, once and in order, as the run says. */
async function assertDelivered({ model, run }, texts) {
  const all = [PROMPT, ...texts];
  const last = model.requests.at(-1);
  assert.deepEqual(
    all.map((text) => [text, count(last, text)]),
    all.map((text) => [text, 1]),
  );
  const position = (text) => JSON.stringify(last).indexOf(text);
  assert.deepEqual(
    all.toSorted((a, b) => position(a) - position(b)),
    all,
  );

  const [opening, ...later] = (await worker.get(`${run.path}/messages`)).messages;
  assert.partialDeepStrictEqual(opening, { content: PROMPT, state: "opening" });
  assert.deepEqual(
    later.map(({ content, state }) => [content, state]),
    texts.map((text) => [text, "delivered"]),
  );
  const changes = values(await run.chunks({ late: true }), "runwarden.message");
  const having = (state) => changes.filter((c) => c.state === state).map((c) => c.messageId);
  const ids = later.map(({ messageId }) => messageId);
  assert.deepEqual([having("queued"), having("delivered"), having("undelivered")], [ids, ids, []]);
}

async function assertCompletes({ cli, run }, result) {
  await cli.exits(0);
  const record = await run.record();
  assert.deepEqual([record.status, record.result], ["completed", result], cli.stderr);
  const chunks = await run.chunks();
  assert.deepEqual(warnings(chunks), []);
  const conversations = values(chunks, "agent.conversation").map((value) => JSON.stringify(value));
  assert.equal(new Set(conversations).size, 1);
  await acceptedMessages(chunks);
}

for (const [name, agent] of Object.entries(AGENTS)) {
  describe(name, () => {
    test("a message sent during a command reaches the model once, across kill -9", async (t) => {
      const text = "Use the staging database.";
      let pauses = 0;
      let heard = false;
      const next = async (request) => {
        if (heard) return { text: "Used staging." };
        if (count(request, text)) {
          heard = true;
          // This kill comes about when the receipt does, so the message may be offered again.
          await restart(started.run);
          return { call: agent.shell("echo switching") };
        }
        if (!agent.steers) return { text: "The command is done." };
        // This agent must take the message between two tools, so its turn does not end without it.
        if (++pauses > 20) return { status: 400, error: "the message did not join the turn" };
        return { call: agent.shell(`echo pause ${pauses}; sleep 0.5`) };
      };
      const started = await start(t, name, [{ call: agent.shell("sh command.sh") }, next], {
        command: `echo $$ > began; ${gate("go")}; touch finished`,
      });
      const { box, run } = started;
      await box.written("began", START);
      assert.deepEqual((await run.record()).agent.can.toSorted(), [
        "interrupt",
        "message",
        "secrets",
      ]);

      const once = { headers: { "idempotency-key": "once" } };
      const { messageId, state } = await run.say({ content: text }, once);
      assert.equal(state, "queued");
      await restart(run);
      assert.equal((await run.say({ content: text }, once)).messageId, messageId);
      const { messages } = await worker.get(`${run.path}/messages`);
      assert.equal(messages.at(-1).state, "queued", "the agent cannot have taken it yet");
      box.write("go");

      await assertCompletes(started, "Used staging.");
      assert.ok(box.has("finished"), "the message stopped the command");
      await assertDelivered(started, [text]);
    });

    test("an interrupt kills a hung command, loses no message, and the run completes", async (t) => {
      const earlier = "Also update the changelog.";
      const urgent = "That command hangs, so skip it.";
      const checked = Promise.withResolvers();
      const next = async (request) => {
        // The end of the run would kill the command too, so the run goes on until it has gone.
        await checked.promise;
        return { text: count(request, urgent) ? "Skipped it." : "Noted." };
      };
      const started = await start(t, name, [{ call: agent.shell("sh command.sh") }, next], {
        command: "sleep 600 & echo $$ $! > pids; wait",
      });
      const { box, run } = started;
      const pids = (await box.written("pids", START)).split(" ");

      await run.say({ content: earlier });
      // Nothing shows when the CLI has read a message that it has not yet taken. That is when an
      // interrupt can drop it, so this pause makes the hard case the likely one.
      await sleep(500);
      assert.deepEqual(pids.map(isAlive), [true, true]);
      await run.say({ content: urgent, interrupt: true });
      await until(() => !pids.some(isAlive));
      assert.equal((await run.record()).status, "running");
      checked.resolve();

      await assertCompletes(started, "Skipped it.");
      await assertDelivered(started, [earlier, urgent]);
    });

    test("one permission is approved and one denied, across kill -9", async (t) => {
      const { call, ...settings } = agent.asks;
      const script = [
        { call: call("echo ran >> approved") },
        { call: call("echo ran >> denied") },
        { text: "Did what was allowed." },
      ];
      const options = ["--permissions", "ask"];
      const started = await start(t, name, script, { options, ...settings });
      const { box, run } = started;
      const asked = () => until(async () => (await run.calls("approval"))[0], { timeout: START });

      const first = await asked();
      assert.equal(first.origin, "agent");
      assert.match(JSON.stringify(first.args), /echo ran >> approved/);
      await restart(run);
      const ids = async () => (await run.calls()).map(({ callId }) => callId);
      assert.deepEqual(await ids(), [first.callId]);
      assert.ok(!box.has("approved"), "the command ran before it was approved");
      await run.answer(first.callId, { approve: true });

      const second = await asked();
      assert.match(JSON.stringify(second.args), /echo ran >> denied/);
      await run.answer(second.callId, { approve: false, reason: "Not that one." });

      await assertCompletes(started, "Did what was allowed.");
      assert.equal(box.read("approved"), "ran\n");
      assert.ok(!box.has("denied"));
      assert.deepEqual(
        (await run.calls()).map(({ callId, state }) => [callId, state]),
        [
          [first.callId, "done"],
          [second.callId, "failed"],
        ],
      );
    });
  });
}
