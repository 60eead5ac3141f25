import assert from "node:assert/strict";
import { request } from "node:http";
import { it } from "node:test";
import {
  activeRun,
  assertBridgeWorks,
  assertRefused,
  check,
  FINISHED,
  MIB,
  ndjson,
  note,
  notes,
  openLink,
  STARTED,
  socketTail,
  sseTail,
  startWorker,
  together,
  warned,
} from "../support/index.js";

const worker = await startWorker();

together("appending", () => {
  const events = [note("a\nb"), note({ "}": ["\\", '"'] }), { type: "anything", é: "🙂" }];
  const pretty = events.map((event) => JSON.stringify(event, null, 2));
  for (const [form, body] of Object.entries({
    NDJSON: ndjson(events),
    "NDJSON with no final newline": ndjson(events).trimEnd(),
    "objects with nothing between them": events.map((event) => JSON.stringify(event)).join(""),
    "pretty-printed objects": pretty.join("\n"),
    "an array": JSON.stringify(events),
    "a pretty-printed array after a BOM": `\uFEFF${JSON.stringify(events, null, 2)}\n`,
    "a BOM, CRLF and blank lines": `\uFEFF\r\n${ndjson(events).replaceAll("\n", "\r\n\r\n")}`,
  })) {
    it(`reads ${form}, whatever the content type`, async () => {
      const run = await worker.createRun();
      const headers = { "content-type": "application/x-www-form-urlencoded" };
      const ack = await check(run.agent("events", { body, headers }));
      assert.partialDeepStrictEqual(ack, {
        offset: 3,
        lastSeq: 2,
        status: "running",
        phase: "active",
        stop: null,
      });
      assert.deepEqual(await run.chunks(), events);
      await run.exit();
      const tail = await sseTail(run);
      await tail.ended();
      assert.deepEqual(
        tail.frames.slice(0, 3).map((frame) => frame.chunk),
        events,
      );
    });
  }

  it("returns values as they were sent, in pages and in tails", async () => {
    const run = await worker.createRun();
    const values = [
      "18446744073709551615",
      "-9007199254740993",
      "1e400",
      "0.10000000000000000001",
      '"\\ud800\\u0000"',
    ];
    await run.append(`{"type":"X","values":[${values}]}`);
    await run.exit();
    const tails = [await socketTail(run), await sseTail(run)];
    await Promise.all(tails.map((tail) => tail.ended()));
    const page = await worker.request("GET", `${run.path}/events`);
    for (const text of [page.text, ...tails.map((tail) => tail.texts[0])])
      assert.ok(text.includes(`[${values}]`), text);
  });

  it("takes any object with a string type, however odd its other keys", async () => {
    const run = await worker.createRun();
    const odd = [
      { type: "" },
      { type: "TOOL_CALL_START" },
      { type: "STEP_STARTED", stepName: {} },
      { type: "CUSTOM", name: 7 },
      { type: "X", name: "runwarden.warning" },
      { nested: { type: "RUN_FINISHED" }, type: "X" },
    ];
    assert.equal((await run.append(odd)).status, "running");
    assert.deepEqual(await run.chunks(), odd);
  });

  it("refuses a batch whole, naming the line", async () => {
    const run = await activeRun(worker);
    for (const bad of [
      "{oops}",
      '{"type":"X"',
      "7",
      '"text"',
      "null",
      "{}",
      '{"type":7}',
      '{"type":null}',
      '{"type":"CUSTOM","name":"runwarden.warning"}',
      '{"type":"CUS\\u0054OM","name":"\\u0072unwarden.call"}',
    ]) {
      await assertRefused(
        run.agent("events", { body: `${ndjson([note(1), FINISHED])}${bad}` }),
        400,
        "invalid_event",
        /\b3\b/,
      );
    }
    const notUtf8 = Buffer.concat([
      Buffer.from('{"type":"'),
      Buffer.from([0xff]),
      Buffer.from('"}'),
    ]);
    assert.equal((await run.agent("events", { body: notUtf8 })).status, 400);
    assert.deepEqual(await run.chunks({ late: true }), [STARTED]);
  });

  it("stores nothing of a batch whose upload is cut at the end of a line", async () => {
    for (const length of [{}, { "content-length": 10_000 }]) {
      const run = await activeRun(worker);
      const headers = { authorization: `Bearer ${run.agentToken}`, ...length };
      const upload = request(`${run.agentUrl}/events`, { method: "POST", headers, agent: false });
      upload.on("error", () => {}).on("response", (response) => response.resume());
      await new Promise((resolve) => upload.write(ndjson([note(1), FINISHED]), resolve));
      await new Promise((resolve) => upload.socket.end().once("close", resolve));
      // The silence is put down to a lost agent only if the object saw the upload break.
      await run.patch({ timeouts: { stall: "1s", warning: "1h" } });
      await warned(run);
      const [first, warning, ...others] = await run.chunks({ late: true });
      assert.deepEqual([first, warning.value.code, others], [STARTED, "agent_lost", []]);
    }
  });

  it("takes an empty batch and stores nothing", async () => {
    const run = await activeRun(worker);
    for (const body of ["", "\n", "[]"]) assert.equal((await run.append(body)).offset, 1);
  });

  it("stores each event once when batches are retried or overlap", async () => {
    const run = await worker.createRun();
    await Promise.all([1, 2, 3].map(() => run.append(notes(3), 0)));
    assert.equal((await run.append(notes(4, 1), 1)).offset, 5);
    assert.equal((await run.append(notes(1), 0)).offset, 5);
    const gap = await assertRefused(
      run.agent("events?offset=6", { body: note(6) }),
      409,
      "offset_gap",
    );
    assert.equal(gap.body.offset, 5);
    for (const offset of ["-1", "1.5", "x", "1e99"]) {
      await assertRefused(
        run.agent(`events?offset=${offset}`, { body: note(0) }),
        400,
        "invalid_request",
        /offset/,
      );
    }
    assert.deepEqual(await run.chunks(), notes(5));
  });

  it("counts only the agent's events in its offset", async () => {
    const run = await activeRun(worker);
    await assertBridgeWorks(run);
    assert.partialDeepStrictEqual(await run.append(note(1), 1), { offset: 2, lastSeq: 3 });
  });

  it("numbers batches that arrive at once without gaps, and keeps each together", async () => {
    const run = await worker.createRun();
    await Promise.all(Array.from({ length: 20 }, (_, i) => run.append(notes(5, i * 5))));
    const events = await run.events();
    assert.deepEqual(
      events.map((event) => event.seq),
      [...Array(100).keys()],
    );
    assert.ok(events.every(({ seq, chunk }) => seq % 5 === chunk.value % 5));
    assert.equal(new Set(events.map((event) => event.chunk.value)).size, 100);
  });

  it("belongs to the first instance that claims it", async () => {
    const run = await activeRun(worker);
    const as = (name) => ({ headers: { "runwarden-instance": name } });
    await check(run.agent("heartbeat", as("first")));
    for (const other of [as("second"), {}]) {
      await assertRefused(run.agent("events", { body: note(1), ...other }), 409, "claimed");
      await assertRefused(run.agent("heartbeat", other), 409, "claimed");
      await assertRefused(run.agent("exit", { body: { code: 1 }, ...other }), 409, "claimed");
      await assertRefused(openLink(run, other), 409, "claimed");
    }
    assert.equal((await check(run.agent("events", { body: note(1), ...as("first") }))).offset, 2);
  });
});

together("pages", () => {
  it("hold 1,000 events by default and start after lastSeq", async () => {
    const run = await worker.createRun();
    for (let from = 0; from < 10_500; from += 700) await run.append(notes(700, from));
    const page = async (query) => {
      const { events, more } = await worker.get(`${run.path}/events?${query}`);
      assert.ok(events.every(({ seq, chunk }) => seq === chunk.value));
      return [events[0]?.seq, events.length, more];
    };
    assert.deepEqual(await page(""), [0, 1000, true]);
    assert.deepEqual(await page("lastSeq=-1&limit=10000"), [0, 10_000, true]);
    assert.deepEqual(await page("lastSeq=698&limit=2&threadId=ignored"), [699, 2, true]);
    assert.deepEqual(await page("lastSeq=10497&limit=2"), [10_498, 2, false]);
    assert.deepEqual(await page("lastSeq=10499"), [undefined, 0, false]);
    assert.deepEqual(await page("lastSeq=99999"), [undefined, 0, false]);
  });

  it("are bounded in bytes too", async () => {
    const run = await worker.createRun();
    const big = note("x".repeat(3 * MIB));
    for (let i = 0; i < 6; i++) await run.append(big);
    const { events, more } = await worker.get(`${run.path}/events`);
    assert.ok(more && events.length > 0);
    assert.equal((await run.events()).length, 6);
  });

  it("name a bad parameter", async () => {
    const run = await worker.createRun();
    for (const query of [
      "limit=0",
      "limit=10001",
      "limit=x",
      "lastSeq=x",
      "lastSeq=-2",
      "late=maybe",
      "lastseq=1",
    ]) {
      const reply = worker.request("GET", `${run.path}/events?${query}`);
      await assertRefused(reply, 400, "invalid_request", new RegExp(query.split("=")[0]));
    }
  });
});
