// Seeded logs, valid or not, must pass the official client's chunk handling, schemas and verifier.

import assert from "node:assert/strict";
import { it } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { Random } from "../../../soak/random.ts";
import { API_KEY, FINISHED, STARTED, startWorker, together, unique } from "../support/index.js";

process.env.SUPPRESS_TRANSFORMATION_WARNINGS = "1";
const worker = await startWorker();
const SEEDS = Number(process.env.RUNWARDEN_SEEDS ?? 60);

/** One event about any of a few things of one speaker's, in whatever order they come. */
function anyEvent(random, word) {
  const subagentRunId = random.pick([undefined, undefined, "s1", "s2"]);
  const own = (kind) => `${kind} ${random.between(1, 2)} of ${subagentRunId}`;
  const [messageId, thought, toolCallId] = [own("text"), own("thought"), own("call")];
  const maybe = (value) => (random.percent(50) ? value : undefined);
  const event = random.pick([
    { type: "TEXT_MESSAGE_START", messageId, role: "assistant" },
    { type: "TEXT_MESSAGE_CONTENT", messageId, delta: word },
    { type: "TEXT_MESSAGE_END", messageId },
    { type: "TEXT_MESSAGE_CHUNK", messageId: maybe(messageId), delta: word },
    { type: "TEXT_MESSAGE_CHUNK", delta: word },
    { type: "REASONING_START", messageId: thought },
    { type: "REASONING_END", messageId: thought },
    { type: "REASONING_MESSAGE_CHUNK", messageId: maybe(thought), delta: "hm" },
    { type: "REASONING_MESSAGE_END", messageId: thought },
    { type: "TOOL_CALL_START", toolCallId, toolCallName: "Bash", parentMessageId: null },
    { type: "TOOL_CALL_ARGS", toolCallId, delta: " " },
    { type: "TOOL_CALL_END", toolCallId },
    { type: "TOOL_CALL_CHUNK", toolCallId, toolCallName: maybe("Bash"), delta: " " },
    { type: "TOOL_CALL_CHUNK", delta: " " },
    { type: "TOOL_CALL_RESULT", toolCallId, content: random.pick(["ok", { n: 1 }]) },
    { type: "STEP_STARTED", stepName: "think" },
    { type: "STEP_FINISHED", stepName: "think" },
    { type: "SUBAGENT_STARTED", name: "helper", parentSubagentRunId: maybe("s1") },
    { type: "SUBAGENT_FINISHED" },
    { type: "SUBAGENT_ERROR", message: "no" },
    { type: "CUSTOM", name: "supervisor.warning", value: {} },
    { type: "STATE_SNAPSHOT", snapshot: {} },
    STARTED,
  ]);
  return { ...event, subagentRunId };
}

/** What the official client makes of a run. It throws if it refuses the stream. */
async function follow({ threadId, runId }) {
  const headers = { authorization: `Bearer ${API_KEY}` };
  const agent = new HttpAgent({ url: `${worker.url}/ag-ui`, headers, threadId });
  const seen = { text: "", events: [] };
  await agent.runAgent(
    { runId },
    {
      onEvent({ event }) {
        seen.events.push(event);
        if (event.type === "TEXT_MESSAGE_CONTENT") seen.text += event.delta;
      },
    },
  );
  return { ...seen, messages: agent.messages };
}

/** Makes the coordinator write an event of its own: that of a call. */
async function interpose(run) {
  const reply = run.callTool("publish");
  await run.answer((await run.call("pending")).callId, { result: 1 });
  await reply;
}

const create = () => worker.createRun({ threadId: unique(), tools: [{ name: "publish" }] });

together("the official client", () => {
  it("reads one message from chunks with the coordinator's events between them", async () => {
    const run = await create();
    await run.append({ type: "TEXT_MESSAGE_CHUNK", messageId: "m", delta: "Hel" });
    await interpose(run);
    await run.append([{ type: "TEXT_MESSAGE_CHUNK", delta: "lo" }, FINISHED]);
    assert.deepEqual((await follow(run)).messages, [
      { id: "m", role: "assistant", content: "Hello" },
    ]);
  });

  it("is sent an event that it would refuse as a custom one", async () => {
    const run = await create();
    const stray = { type: "STEP_FINISHED", stepName: "never started" };
    await run.append([stray, FINISHED]);
    const [, kept] = (await follow(run)).events;
    assert.deepEqual(kept, { type: "CUSTOM", name: "runwarden.misplaced", value: stray });
  });

  for (let seed = 0; seed < SEEDS; seed++) {
    it(`accepts the log of seed ${seed}, and gets every word once`, async () => {
      const random = new Random(`ag-ui ${seed}`);
      const run = await create();
      const events = Array.from({ length: 60 }, (_, n) => anyEvent(random, `w${n} `));
      const cut = random.between(1, 59);
      await run.append(events.slice(0, cut));
      await interpose(run);
      await run.append(events.slice(cut));
      await run.exit({ code: random.pick([0, 0, 0, 1]) });
      const said = events.filter(({ type }) => /^TEXT_MESSAGE_(CONTENT|CHUNK)/.test(type));
      assert.equal((await follow(run)).text, said.map(({ delta }) => delta).join(""));
    });
  }
});
