import assert from "node:assert/strict";
import { it } from "node:test";
import { isDeepStrictEqual } from "node:util";
import {
  activeRun,
  assertBridgeWorks,
  assertFails,
  assertRefused,
  check,
  FINISHED,
  KIB,
  keyed,
  MIB,
  ndjson,
  note,
  notes,
  PUBLISH,
  postMcp,
  socketTail,
  startWorker,
  together,
  toolsCall,
  until,
} from "../support/index.js";

const worker = await startWorker();
const create = (body, options) => worker.request("POST", "/runs", { body, ...options });
/** JSON text of exactly that many bytes, made by `wrap` around a string. */
const sized = (bytes, wrap) => wrap("x".repeat(bytes - JSON.stringify(wrap("")).length));
const nested = (levels) => `${"[".repeat(levels)}${"]".repeat(levels)}`;

async function assertPastLimit(pending, pattern) {
  const reply = await pending;
  assert.ok([400, 413].includes(reply.status), `${reply.status} ${reply.text.slice(0, 200)}`);
  assert.match(reply.body.error, pattern);
}

together(
  "limits",
  () => {
    it("take an event, arguments and a result of 4 MiB, in rows under 2 MB, and no more", async (t) => {
      const own = await startWorker({}, t);
      const messages = [{ role: "user", content: "é".repeat(2 * MIB) }];
      const tools = [{ ...PUBLISH, description: "d".repeat(3 * MIB) }];
      const run = await own.createRun({ messages, tools });
      const events = [note(0), sized(4 * MIB, note), note("🙂".repeat(MIB - 99)), note(1)];
      await run.append(events.slice(0, 2));
      await run.append(events.slice(2));
      await assertRefused(
        run.agent("events", { body: [note(2), sized(4 * MIB + 1, note)] }),
        413,
        "too_large",
        /4 MiB/,
      );

      const [args, result] = [sized(4 * MIB, (text) => ({ text })), sized(4 * MIB, String)];
      await assertRefused(run.callTool("publish", { ...args, n: 1 }), 413, "too_large", /4 MiB/);
      const reply = run.callTool("publish", args);
      const { callId } = await run.call("pending");
      await assertRefused(
        own.request("POST", `${run.path}/calls/${callId}`, { body: { result: `${result}x` } }),
        413,
        "too_large",
        /4 MiB/,
      );
      await run.answer(callId, { result });
      assert.ok((await reply).body.result === result);
      await run.append({ type: "RUN_ERROR", message: "m".repeat(3 * MIB) });

      await own.restart();
      const assignment = await check(
        own.request("GET", `/_agent/${run.runId}`, { token: run.agentToken }),
      );
      const [call] = await run.calls();
      assert.ok(
        isDeepStrictEqual([assignment.messages, call.args, call.result], [messages, args, result]),
      );
      assert.ok(isDeepStrictEqual((await run.chunks()).slice(0, 4), events));
      await own.kill();
      const [id] = own.objects();
      for (const { name } of own.sql(id, "SELECT name FROM sqlite_master WHERE type = 'table'")) {
        const sizes = own
          .sql(id, `PRAGMA table_info("${name}")`)
          .map((column) => `coalesce(octet_length("${column.name}"), 0)`);
        const [{ bytes }] = own.sql(id, `SELECT max(${sizes.join(" + ")}) AS bytes FROM "${name}"`);
        assert.ok(bytes < 2_000_000, `${name} has a row of ${bytes} bytes`);
      }
    });

    it("take a body of 8 MiB and no more, also when its length is not declared", async () => {
      const run = await worker.createRun();
      const body = ndjson(Array(4).fill(sized(2 * MIB - 1, note)));
      assert.equal((await run.append(body)).offset, 4);
      for (const over of [`${body} `, new Blob([body, " "]).stream()]) {
        await assertRefused(run.agent("events", { body: over }), 413, "too_large", /8 MiB/);
      }
      await assertRefused(create(`{}${" ".repeat(8 * MIB)}`), 413, "too_large", /8 MiB/);
      assert.equal((await postMcp(run, `{}${" ".repeat(8 * MIB)}`)).status, 413);
      assert.equal((await run.record()).lastSeq, 3);
    });

    it("bound metadata, the thread id and the number of tools", async () => {
      const tools = (count) => Array.from({ length: count }, (_, i) => ({ name: `tool${i}` }));
      const metadata = (bytes) => sized(bytes, (text) => ({ text }));
      await check(
        create({ metadata: metadata(64 * KIB), threadId: "é".repeat(128), tools: tools(256) }),
      );
      await assertPastLimit(create({ metadata: metadata(64 * KIB + 1) }), /metadata.*64 KiB/);
      await assertPastLimit(create({ threadId: `${"é".repeat(128)}x` }), /threadId.*256/);
      await assertPastLimit(create({ tools: tools(257) }), /tools.*256|256.*tools/);
      await assertPastLimit(create({}, keyed("k".repeat(257))), /Idempotency-Key.*256/i);
    });

    it("bound nesting everywhere, and survive a million levels", async () => {
      const run = await activeRun(worker);
      await run.append(`{"type":"X","v":${nested(127)},"text":"${"[".repeat(500)}"}`);
      for (const deep of [nested(128), nested(1_000_000)]) {
        await assertPastLimit(run.agent("events", { body: `{"type":"X","v":${deep}}` }), /128/);
        await assertPastLimit(create(`{"metadata":{"v":${deep}}}`), /128/);
        await assertPastLimit(
          run.callTool("", {}, { body: `{"name":"publish","args":{"v":${deep}}}` }),
          /128/,
        );
        const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"publish","arguments":{"v":${deep}}}}`;
        assert.match((await postMcp(run, call)).text, /128/);
      }
      assert.deepEqual([(await run.record()).lastSeq, await run.calls()], [1, []]);
    });

    it("allow 64 unanswered calls, then ask the agent to retry", async () => {
      const run = await activeRun(worker);
      const replies = notes(64).map((args) => run.callTool("publish", args));
      await run.until((record) => record.waitingCalls === 64);
      await assertRefused(run.callTool("publish"), 503, "too_many_calls", /64/);
      const refused = await postMcp(run, toolsCall("publish"));
      assert.deepEqual(
        [refused.status, Number(refused.headers.get("retry-after")) > 0],
        [503, true],
      );
      assert.equal((await run.calls()).length, 64);
      await run.cancel({ force: true });
      await Promise.all(replies);
    });

    it("allow 1,000 tails, and another when one leaves", async () => {
      const run = await activeRun(worker);
      const tails = [];
      while (tails.length < 1000)
        tails.push(...(await Promise.all(notes(50).map(() => socketTail(run)))));
      await assertRefused(socketTail(run), 429, "too_many_tails", /1,?000/);
      await assertRefused(worker.request("GET", `${run.path}/stream`), 429, "too_many_tails");
      tails.pop().socket.close();
      await until(async () => (await socketTail(run)).status === 101);
      await run.exit();
      await until(() => tails.every((tail) => tail.end === 1000));
    });

    it("queue 100 runs on a thread", async () => {
      const { threadId } = await worker.createRun();
      for (let i = 0; i < 100; i++) await check(create({ threadId }));
      await assertRefused(create({ threadId }), 429, "queue_full", /100/);
      await check(create({ threadId, ifBusy: "parallel" }));
    });

    it("fail a run whose log is full, keeping what was acknowledged and its bridge", async (t) => {
      const own = await startWorker({ vars: { MAX_LOG_BYTES: "100000" } }, t);
      const run = await own.createRun({ tools: [PUBLISH] });
      const event = sized(60_000, note);
      await run.append(event, 0);
      await assertRefused(
        run.agent("events?offset=1", { body: event }),
        413,
        "log_limit",
        /MAX_LOG_BYTES/,
      );
      await assertFails(run, "log_limit");
      assert.deepEqual(
        (await run.chunks()).map((chunk) => chunk.type),
        ["CUSTOM", "RUN_ERROR"],
      );
      await assertRefused(run.agent("events?offset=1", { body: note(1) }), 410, "closed");
      assert.equal((await run.append(event, 0)).stop.reason, "log_limit");
      await assertBridgeWorks(run);
    });

    it("count late events towards the log's limit, and leave the outcome", async (t) => {
      const run = await activeRun(await startWorker({ vars: { MAX_LOG_BYTES: 1000 } }, t));
      await run.append(FINISHED);
      assert.ok(
        [410, 413].includes((await run.agent("events", { body: sized(2000, note) })).status),
      );
      assert.partialDeepStrictEqual(await run.record(), { status: "completed", lateEvents: 0 });
    });
  },
  2,
);
