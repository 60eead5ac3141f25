// Records what this build stores, as a fixture for later ones: node tests/e2e/formats/record.js VERSION
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { check, until, Worker } from "../support/index.ts";
import { asClaimant, observe } from "./observe.js";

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
      owner: key === "queued" ? undefined : "é",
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

const queued = await create("queued");

const saving = await worker.createRun({
  threadId: "stored",
  ifBusy: "parallel",
  timeouts: forever,
  secrets: { NAME: "not really a secret" },
  budget: { tokens: 1000, usd: 2 },
  nudges: 1,
  onLoop: "stop",
  retries: 3,
});
const send = (method, route, body, headers) =>
  check(
    worker.request(method, `/_agent/${saving.runId}/${route}`, {
      ...asClaimant(saving, headers),
      body,
    }),
  );
const usage = { usage: [{ model: "m", totalTokens: 900 }], costUsd: 0.5 };
const reports = [
  { type: "CUSTOM", name: "supervisor.usage", value: usage },
  { type: "CUSTOM", name: "supervisor.processes", value: { busy: true } },
];
await send("POST", "events", reports, { "runwarden-can": "collect, secrets" });
/** What the bucket holds, by key. */
const objects = {};
for (const [text, file] of Object.entries({
  artifact: { type: "artifact", name: "out/é.txt", contentType: "text/plain" },
  checkpoint: { type: "checkpoint" },
})) {
  const body = { ...file, size: text.length };
  const { uploadId } = await send("POST", "uploads", body, { "idempotency-key": text });
  await send("PUT", `uploads/${uploadId}/1`, text);
  const sha256 = createHash("sha256").update(text).digest("hex");
  await send("POST", `uploads/${uploadId}`, { sha256 });
}
const bucket = await worker.bucket();
for (const { key } of (await bucket.list()).objects) {
  objects[key] = await (await bucket.get(key)).text();
}

const runs = [ended, live, queued, talking, saving];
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
const expected = JSON.stringify({ created, objects, seen }, null, 1);
writeFileSync(join(folder, "expected.json"), `${expected}\n`);
await worker.stop();
