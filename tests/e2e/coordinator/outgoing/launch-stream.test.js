import assert from "node:assert/strict";
import { it } from "node:test";
import {
  assertBridgeWorks,
  assertFails,
  beside,
  closed,
  controlCloses,
  FINISHED,
  KIB,
  MIB,
  named,
  ndjson,
  newSecret,
  note,
  PUBLISH,
  respond,
  STARTED,
  sleep,
  startReceiver,
  startWorker,
  together,
  until,
  verify,
} from "../support/index.js";

const streams = new Map();
const server = await startReceiver(({ body }, response) => {
  const status = body.metadata.replies?.[launches(body).length - 1];
  if (status === "break") response.destroy();
  else if (status) respond(response, status, {});
  else streams.set(body.runId, response);
});
const launches = ({ runId }) => server.requests.filter((request) => request.body.runId === runId);
const secret = newSecret();
const vars = { RUNNER_MODE: "stream", RUNNER_URL: server.url, RUNNER_SECRET: secret };
const worker = await startWorker({ vars });
const bound = await startWorker({ vars: { RUNNER_MODE: "stream" }, services: { RUNNER: server } });

/** A run, and the runner's side of its open stream. */
async function start(body, { on = worker, type = "application/x-ndjson" } = {}) {
  const run = await on.createRun({ tools: [PUBLISH], ...body });
  const stream = await until(() => streams.get(run.runId));
  stream.writeHead(200, { "content-type": type }).flushHeaders();
  return { run, stream };
}
const stored = (run, lastSeq) => run.until((record) => record.lastSeq >= lastSeq);

together("a runner's stream", () => {
  for (const [way, on] of [
    ["a URL", worker],
    ["a service binding", bound],
  ]) {
    it(`from ${way} is stored as it comes, and its clean end is the agent's exit`, async () => {
      const { run, stream } = await start({}, { on });
      stream.write(ndjson([STARTED]));
      await stored(run, 0);
      await assertBridgeWorks(run);
      stream.end(ndjson([note(1), { ...FINISHED, result: "done" }]));
      assert.partialDeepStrictEqual(await closed(run), {
        status: "completed",
        result: "done",
        lastSeq: 4,
        agent: { state: "exited" },
      });
      if (on === worker) verify(secret, launches(run)[0]);
    });

    it(`from ${way} is lost, never completed, if it ends halfway`, async () => {
      const { run, stream } = await start({}, { on });
      stream.end(ndjson([STARTED, note(1)]));
      await assertFails(run, "stream_lost");
      await closed(run);
      assert.deepEqual((await run.chunks()).slice(0, 2), [STARTED, note(1)]);
    });

    it(`from ${way} is lost if it breaks, even after RUN_FINISHED, and the bridge lingers`, async () => {
      const { run, stream } = await start({}, { on });
      stream.write(ndjson([STARTED, FINISHED]));
      await stored(run, 0);
      stream.destroy();
      assert.equal((await assertFails(run, "stream_lost")).bridge.state, "lingering");
      await assertBridgeWorks(run);
      assert.equal(launches(run).length, 1);
    });
  }

  it("may be SSE, cut anywhere", async () => {
    const { run, stream } = await start({}, { type: "text/event-stream" });
    const text =
      `\uFEFF: hello\r\n\r\nevent: message\r\nid: 1\r\ndata: ${JSON.stringify(note("é🙂"))}\r\n\r\n` +
      `data: {"type":\ndata: "X"}\n\ndata:${JSON.stringify(FINISHED)}\n\ndata: [DONE]\n\n`;
    for (const byte of Buffer.from(text)) {
      stream.write(Buffer.from([byte]));
      // This plays a slow runner, so that the bytes arrive apart.
      await sleep(2);
    }
    stream.end();
    assert.equal((await run.ended()).status, "completed");
    assert.deepEqual(await run.chunks(), [note("é🙂"), { type: "X" }, FINISHED]);
  });

  it("goes on after a RUN_FINISHED in the middle", async () => {
    for (const [rest, status] of [
      [JSON.stringify(FINISHED), "completed"],
      ["", "failed"],
    ]) {
      const { run, stream } = await start();
      stream.write(ndjson([STARTED, FINISHED, note(1)]));
      assert.equal((await stored(run, 2)).status, "running");
      stream.end(rest);
      assert.partialDeepStrictEqual(await run.ended(), { status, lastSeq: 3, lateEvents: 0 });
    }
  });

  it("keeps an unreadable or oversized line, and reads on", async () => {
    const { run, stream } = await start();
    const forged = '{"type":"CUSTOM","name":"runwarden.warning"}';
    stream.write(`npm warn deprecated\n${forged}\n`);
    stream.write(Buffer.from([0xff, 0x0a]));
    stream.end(ndjson([note("x".repeat(20 * MIB)), note(1), FINISHED]));
    assert.equal((await run.ended()).status, "completed");
    const [text, reserved, bytes, long] = await named(run, "runwarden.unparsed");
    assert.deepEqual(
      [text.line, reserved.line, bytes.line],
      ["npm warn deprecated", forged, "\uFFFD"],
    );
    assert.ok(long.line.length <= 64 * KIB && long.line.endsWith("xxx"));
    assert.match(long.error, /4 MiB/);
    assert.deepEqual((await run.chunks()).slice(4), [note(1), FINISHED]);
  });

  it("fails the run at RUN_ERROR, keeps what follows, and renews linger while open", async () => {
    const { run, stream } = await start({ timeouts: { linger: "1s" } });
    stream.write(ndjson([{ type: "RUN_ERROR", message: "No credit", code: "quota" }]));
    await assertFails(run, "quota");
    await controlCloses(worker, { linger: "1s" });
    await assertBridgeWorks(run);
    stream.end(ndjson([note("late")]));
    assert.equal((await closed(run)).lateEvents, 1);
  });

  it("is aborted by a cancel", async () => {
    const { run, stream } = await start({ timeouts: { grace: "1s" } });
    stream.write(ndjson([STARTED]));
    await stored(run, 0);
    await run.cancel();
    await until(() => launches(run)[0].closed);
    assert.equal((await run.ended()).status, "aborted");
  });

  it("is contact but not activity, and the watchdog's stop aborts it", async () => {
    const { run } = await start({ timeouts: { stall: "2s", warning: "200ms" } });
    await assertFails(run, "stalled");
    await until(() => launches(run)[0].closed);
    await assertBridgeWorks(run);
  });

  it("of a detached run is read to its end", async () => {
    const { run, stream } = await start({
      timeouts: { stall: "1s", warning: "200ms" },
      onStall: "detach",
    });
    await assertFails(run, "stalled");
    stream.end(ndjson([note("last words"), FINISHED]));
    assert.partialDeepStrictEqual(await closed(run), { error: { code: "stalled" }, lateEvents: 2 });
  });

  it("is asked for again after a 429 or 503, but never after an unclear launch", async () => {
    const { run, stream } = await start({ metadata: { replies: [429, 503] } });
    stream.end(ndjson([FINISHED]));
    assert.equal((await run.ended()).status, "completed");
    for (const reply of ["break", 500, 400]) {
      const failed = await worker.createRun({ metadata: { replies: [reply] } });
      assert.match(
        (await failed.ended()).error.code,
        reply === 400 ? /launch_failed/ : /launch_failed|stream_lost/,
      );
      // A launch that may be repeated has been by the time that this one starts.
      const control = await start({ ...beside(failed), metadata: { replies: [503] } });
      control.stream.end(ndjson([FINISHED]));
      assert.equal(launches(failed).length, 1);
    }
  });

  it("is lost in a restart with no traffic, and no second agent starts", async (t) => {
    const hooks = await startReceiver(undefined, t);
    const own = await startWorker(
      { vars: { ...vars, WEBHOOK_URL: hooks.url, WEBHOOK_SECRET: newSecret() } },
      t,
    );
    const { run, stream } = await start({}, { on: own });
    stream.write(ndjson([STARTED]));
    await stored(run, 0);
    const unanswered = await own.createRun();
    await until(() => launches(unanswered)[0]);
    await own.restart();
    for (const cut of [run, unanswered]) {
      await hooks.waitFor(
        ({ body }) => body.type === "run.ended" && body.data.run.runId === cut.runId,
      );
      assert.match(
        (await cut.record()).error.code,
        cut === run ? /stream_lost/ : /launch_failed|stream_lost/,
      );
      assert.equal(launches(cut).length, 1);
    }
    await assertBridgeWorks(run);
  });
});
