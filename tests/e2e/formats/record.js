// Records what this build stores, as a fixture for later ones: node tests/e2e/formats/record.js VERSION
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { check, until, Worker } from "../support/index.ts";
import { observe } from "./observe.js";

const folder = join(import.meta.dirname, "fixtures", process.argv[2]);
mkdirSync(folder);
const worker = await Worker.start();
const forever = { connect: "none", stall: "none", heartbeat: "none", answer: "none" };
const create = (key) =>
  worker.createRun(
    {
      threadId: "stored",
      messages: [{ role: "user", content: "é".repeat(1_000_000) }],
      metadata: { key },
      timeouts: forever,
      tools: [{ name: "ask" }, { name: "gate", approval: true }],
    },
    { headers: { "idempotency-key": key } },
  );

const ended = await create("ended");
await ended.append([{ type: "RUN_STARTED" }, { type: "BIG", text: "é".repeat(1_500_000) }]);
for (const text of ["small", "x".repeat(300_000)]) {
  const reply = ended.callTool("ask", { text });
  await ended.answer((await ended.call("pending")).callId, { result: text });
  await reply;
}
await ended.append([{ type: "RUN_FINISHED", result: 1, usage: [] }, { type: "LATE" }]);
await ended.exit();

const live = await create("live");
await live.append([{ type: "TOOL_CALL_START", toolCallId: "c", toolCallName: "Bash" }]);
live.callTool("gate", {}, { headers: { "idempotency-key": "gated" } }).catch(() => {});
await live.call("approval");

const talking = await worker.createRun({
  threadId: "stored",
  ifBusy: "parallel",
  timeouts: forever,
});
const asAgent = {
  token: talking.agentToken,
  headers: { "runwarden-can": "message", "idempotency-key": "k" },
};
const prompt = { type: "permission", name: "Bash", args: {} };
await check(worker.request("POST", `/_agent/${talking.runId}/calls`, { ...asAgent, body: prompt }));
const say = (content) =>
  check(worker.request("POST", `/runs/${talking.runId}/messages`, { body: { content } }));
const { messageId } = await say("taken");
await say("still queued");
await talking.append([{ type: "CUSTOM", name: "agent.receipt", value: { messageId } }]);

const runs = [ended, live, await create("queued"), talking];
await until(async () => (await worker.get("/runs?phase=queued")).runs.length);
const seen = await observe(worker, runs);
await worker.kill();

for (const className of ["RunCoordinator", "RunIndex"]) {
  const [id] = worker.objects(className);
  worker.sql(id, "PRAGMA wal_checkpoint(TRUNCATE)", className);
  const stored = readFileSync(worker.file(id, className));
  writeFileSync(join(folder, `${className}.${id}.sqlite.gz`), gzipSync(stored, { level: 9 }));
}
const created = runs.map(({ runId, agentToken, bridgeToken }) => ({
  runId,
  agentToken,
  bridgeToken,
}));
writeFileSync(join(folder, "expected.json"), `${JSON.stringify({ created, seen }, null, 1)}\n`);
await worker.stop();
