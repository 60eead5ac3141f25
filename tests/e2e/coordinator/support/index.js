import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { after, describe } from "node:test";
import { Webhook } from "standardwebhooks";
import { Receiver, sleep, Worker } from "../../support/index.ts";

export * from "../../support/index.ts";
export * from "./mcp.js";
export * from "./scripted.js";
export * from "./streams.js";
export * from "./witnesses.js";

export const KIB = 1024;
export const MIB = 1024 * KIB;

/** A suite whose tests run at once. */
export const together = (name, tests, concurrency = 8) => describe(name, { concurrency }, tests);

/** Starts a Worker for one test, or without `t` for the file. A panic in it fails the test. */
export async function startWorker(options = {}, t = { after }) {
  const worker = await Worker.start(options);
  t.after(async () => {
    await worker.stop();
    const panics = worker.logs.filter((line) => /panicked|RuntimeError/.test(line));
    if (!options.panics) assert.deepEqual(panics, []);
  });
  return worker;
}

export async function startReceiver(handler, t = { after }) {
  const receiver = await Receiver.start(handler);
  t.after(() => receiver.stop());
  return receiver;
}

export function respond(response, status, body, headers) {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify(body));
}

export const unique = () => randomUUID();
export const newSecret = () => `whsec_${randomBytes(24).toString("base64")}`;
export const keyed = (key, options) => ({ headers: { "idempotency-key": key }, ...options });
export const verify = (secret, request) =>
  new Webhook(secret).verify(request.text, request.headers);

export const STARTED = { type: "RUN_STARTED", threadId: "t", runId: "r" };
export const FINISHED = { type: "RUN_FINISHED", threadId: "t", runId: "r" };
export const note = (value) => ({ type: "CUSTOM", name: "note", value });
export const notes = (count, from = 0) => Array.from({ length: count }, (_, i) => note(from + i));
export const toolStart = (toolCallId, toolCallName) => ({
  type: "TOOL_CALL_START",
  toolCallId,
  toolCallName,
});
export const toolResult = (toolCallId) => ({
  type: "TOOL_CALL_RESULT",
  messageId: "m",
  toolCallId,
  content: "ok",
});
export const ndjson = (events) => events.map((event) => `${JSON.stringify(event)}\n`).join("");

export const PUBLISH = { name: "publish", description: "Publishes the work", via: "app" };

/** A run whose agent has sent its first event. */
export async function activeRun(worker, body) {
  const run = await worker.createRun({ tools: [PUBLISH], ...body });
  await run.append(STARTED);
  return run;
}

/** A run that has completed and whose agent has exited. */
export async function settledRun(worker, body) {
  const run = await activeRun(worker, body);
  await run.append(FINISHED);
  await run.exit();
  return run;
}

/** Calls `publish`, answers as the app, and checks that the answer came through. */
export async function assertBridgeWorks(run) {
  const result = unique();
  const reply = run.callTool("publish");
  await run.answer((await run.call("pending")).callId, { result });
  assert.deepEqual((await reply).body, { result });
}

/** The log's `CUSTOM` events of one name, late ones included, as their value plus `at`. */
export async function named(run, name) {
  const events = await run.events({ late: true });
  return events.filter((e) => e.chunk.name === name).map((e) => ({ ...e.chunk.value, at: e.at }));
}

export const warnings = (run) => named(run, "runwarden.warning");
export const warned = (run) => run.until((record) => record.watchdog.warned);
export const closed = (run) => run.until((record) => record.bridge.state === "closed");
export const inPhase = (run, phase) => run.until((record) => record.phase === phase);
export const outcome = ({ status, error, finishedAt, lastSeq }) => ({
  status,
  error,
  finishedAt,
  lastSeq,
});

export async function assertFails(run, code, timeout) {
  const record = await run.ended(timeout);
  assert.deepEqual([record.status, record.error?.code], ["failed", code], record.error?.message);
  return record;
}

export async function assertRefused(pending, status, code, pattern = /./) {
  const reply = await pending;
  assert.deepEqual([reply.status, reply.body?.code], [status, code], reply.text.slice(0, 300));
  assert.match(reply.body.error, pattern);
  return reply;
}

export function assertAtLeast(actual, least) {
  assert.ok(actual >= least, `${actual} is less than ${least}`);
}

/** Repeats `action` five times a second until `pending` settles, and gives its result. */
export async function repeat(action, pending) {
  let done = false;
  const end = pending.finally(() => {
    done = true;
  });
  end.catch(() => {});
  while (!done) {
    await action();
    await sleep(200);
  }
  return end;
}

export const OWN_TABLES = `SELECT name FROM sqlite_master
  WHERE type = 'table' AND name NOT GLOB '_cf_*' AND name NOT GLOB '__miniflare_*'`;

/** Kills the Worker, then checks that no thread's database has a table of the coordinator's. */
export async function assertStoresNothing(worker) {
  await worker.kill();
  assert.deepEqual(
    worker.objects().flatMap((id) => worker.sql(id, OWN_TABLES)),
    [],
  );
}

/** A Worker whose webhooks show what it does while no request reaches it. */
export async function startWatched(options, t) {
  const hooks = await startReceiver(undefined, t);
  const vars = { WEBHOOK_URL: hooks.url, WEBHOOK_SECRET: newSecret(), ...options.vars };
  const worker = await startWorker({ ...options, vars }, t);
  const hook = async (run, type) =>
    (await hooks.waitFor(({ body }) => body.type === type && body.data.run.runId === run.runId))
      .body.data;
  return { worker, hook };
}

/** Options for a Worker in faults.shim.js. `decide` gets "index", "alarm" or "request". */
export async function withFaults(decide, t) {
  const faults = await startReceiver(
    async ({ path }, response) => response.end((await decide(path.slice(1))) || ""),
    t,
  );
  return { shim: "tests/e2e/coordinator/support/faults.shim.js", services: { FAULTS: faults } };
}
