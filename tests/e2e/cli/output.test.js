import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import {
  acceptedMessages,
  gate,
  logged,
  ofType,
  output,
  Sandbox,
  script,
  sh,
  startWorker,
  supervise,
  together,
  values,
  warnings,
} from "./support/index.js";

const worker = await startWorker();

/** The most memory that the supervisor has had, in MB. */
function peakMegabytes({ child }) {
  const [, kibibytes] = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"));
  return (kibibytes * 1024) / 1e6;
}

together("output", () => {
  test("bad UTF-8, NUL, a split character and a missing newline do not stop the reader", async (t) => {
    const agent = String.raw`printf 'a\377b\nc\0d\r\n\303'; ${gate("go")}; printf '\251\nlast'`;
    const { box, cli, run } = await supervise(t, worker, sh(agent));
    await logged(run, (chunk) => chunk.value?.text === "c\0d");
    box.write("go");
    await cli.exits(0);
    assert.deepEqual(output(await run.chunks()), ["a\ufffdb", "c\0d", "é", "last"]);
  });

  test("a question without a line feed is shown while the command waits", async (t) => {
    const { run } = await supervise(t, worker, sh("printf 'Overwrite? [y/N] '; sleep 600"));
    const { value } = await logged(run, (chunk) => chunk.name === "agent.output");
    assert.deepEqual(value, { stream: "stdout", text: "Overwrite? [y/N] ", partial: true });
  });

  test("a screenshot of 20 MB is visibly cut, its tool closes, and the next line is read", async (t) => {
    const agent = script("claude", async ({ emit, gate }) => {
      const call = { type: "tool_use", id: "t1", name: "screenshot", input: {} };
      emit({ type: "assistant", message: { id: "m1", content: [call] } });
      const image = { type: "image", source: { type: "base64", data: "A".repeat(20e6) } };
      const result = { type: "tool_result", content: [image], tool_use_id: "t1" };
      emit({ message: { content: [result] }, type: "user" });
      emit({
        type: "assistant",
        message: { id: "m2", content: [{ type: "text", text: "Seen." }] },
      });
      await gate("go");
      emit({ type: "result", is_error: false, result: "Seen." });
    });
    const { box, cli, run } = await supervise(t, worker, agent);
    await logged(run, (chunk) => chunk.delta === "Seen.");
    assert.deepEqual((await run.record()).watchdog.open, []);
    box.write("go");
    await cli.exits(0);
    const chunks = await run.chunks();
    assert.match(ofType(chunks, "TOOL_CALL_RESULT")[0].content, /AAAA… \[\d{8} bytes cut\]/);
    assert.deepEqual(warnings(chunks), ["output.cut"]);
    await acceptedMessages(chunks);
  });

  test("AG-UI passes as it was written, 64-bit numbers and large events included", async (t) => {
    const agent = script("ag-ui", async ({ note, finish }) => {
      console.log('{"type":"CUSTOM","name":"n","value":18446744073709551615}');
      note("x".repeat(4e6));
      finish({ ok: true });
    });
    const { cli, run } = await supervise(t, worker, agent);
    await cli.exits(0);
    assert.match((await worker.request("GET", `${run.path}/events`)).text, /18446744073709551615/);
    assert.equal(values(await run.chunks(), "note")[0].length, 4e6);
    assert.deepEqual((await run.record()).result, { ok: true });
  });

  test("an AG-UI agent's own usage is live, and its calls get their times", async (t) => {
    const agent = script("ag-ui", async ({ emit, gate }) => {
      const value = { usage: [{ model: "m", totalTokens: 7 }], costUsd: 0.5 };
      emit({ type: "TOOL_CALL_START", toolCallId: "c", toolCallName: "ls" });
      emit({ type: "CUSTOM", name: "supervisor.usage", value });
      await gate("go");
      emit({ type: "TOOL_CALL_RESULT", toolCallId: "c", content: "ok" });
      emit({ type: "RUN_FINISHED", usage: [{ model: "m", totalTokens: 12 }] });
    });
    const body = { budget: { tokens: 10 } };
    const { box, cli, run } = await supervise(t, worker, agent, { body });
    const live = await run.until(({ usage }) => usage);
    assert.deepEqual([live.usage[0].totalTokens, live.costUsd], [7, 0.5]);
    const between = Date.now();
    box.write("go");
    await cli.exits(0);
    const { status, usage, costUsd } = await run.record();
    assert.deepEqual([status, usage[0].totalTokens, costUsd], ["completed", 12, 0.5]);
    const chunks = await run.chunks();
    const [start, result] = ["START", "RESULT"].map((end) => ofType(chunks, `TOOL_CALL_${end}`)[0]);
    const isNear = ({ timestamp }) => Math.abs(timestamp - between) < 120_000;
    assert.ok(isNear(start) && isNear(result) && start.timestamp <= result.timestamp);
    await acceptedMessages(chunks);
  });

  test("sloppy AG-UI becomes a log that the official client accepts", async (t) => {
    const agent = script("ag-ui", async ({ emit, finish }) => {
      emit({ type: "RUN_STARTED", threadId: "other", runId: "other" });
      console.log("not JSON");
      emit({ type: "TEXT_MESSAGE_CONTENT", messageId: "m", delta: "unopened" });
      emit({ type: "STEP_FINISHED", stepName: "never started" });
      emit({ type: "CUSTOM", name: "runwarden.warning", value: {} });
      emit({ type: "TOOL_CALL_START", toolCallId: "c" });
      emit({ type: "TOOL_CALL_RESULT", toolCallId: "c", content: { an: "object" } });
      emit({ type: "STEP_STARTED", stepName: "left open" });
      finish(null);
    });
    const { cli, run } = await supervise(t, worker, agent);
    await cli.exits(0);
    const chunks = await run.chunks();
    const contents = (await acceptedMessages(chunks)).map((message) => message.content);
    assert.deepEqual(contents.filter(Boolean), ["unopened", '{"an":"object"}']);
    assert.equal(output(chunks).length, 3);
    assert.equal(chunks.at(-1).runId, run.runId);
  });

  test("chunks stay whole when other events come between them", async (t) => {
    const agent = script("ag-ui", async ({ emit, finish }) => {
      emit({ type: "TEXT_MESSAGE_CHUNK", messageId: "m", role: "assistant", delta: "Hel" });
      console.log("a log line");
      emit({ type: "TEXT_MESSAGE_CHUNK", delta: "lo" });
      const call = { toolCallId: "c", toolCallName: "ls", parentMessageId: "m" };
      emit({ type: "TOOL_CALL_CHUNK", ...call, delta: '{"a"' });
      console.log("a log line");
      emit({ type: "TOOL_CALL_CHUNK", ...call, delta: ":1" });
      emit({ type: "TOOL_CALL_CHUNK", delta: "}" });
      emit({ type: "TOOL_CALL_RESULT", messageId: "r", toolCallId: "c", content: "ok" });
      for (const id of ["a", "b"]) emit({ type: "SUBAGENT_STARTED", subagentRunId: id, name: id });
      for (const subagentRunId of ["a", "b", "a", "b"]) {
        emit({ type: "TEXT_MESSAGE_CHUNK", subagentRunId, delta: subagentRunId });
      }
      for (const id of ["a", "b"]) emit({ type: "SUBAGENT_FINISHED", subagentRunId: id });
      emit({ type: "REASONING_MESSAGE_CHUNK", messageId: "t", delta: "Hm" });
      finish();
    });
    const { cli, run } = await supervise(t, worker, agent);
    await cli.exits(0);
    const messages = await acceptedMessages(await run.chunks());
    assert.deepEqual(
      messages.map(({ content }) => content),
      ["Hello", "ok", "aa", "bb", "Hm"],
    );
    assert.deepEqual(messages[0].toolCalls[0].function, { name: "ls", arguments: '{"a":1}' });
  });

  test("AG-UI as SDKs write it is read: server-sent events, nulls and typed log lines", async (t) => {
    const agent = script("ag-ui", async () => {
      const send = (event) =>
        console.log(`data: ${JSON.stringify({ timestamp: null, rawEvent: null, ...event })}\n`);
      send({ type: "TEXT_MESSAGE_START", messageId: "m", role: "assistant", name: null });
      console.log('{"type":"info","message":"connected"}');
      send({ type: "TEXT_MESSAGE_CONTENT", messageId: "m", delta: "null" });
      send({ type: "STATE_SNAPSHOT", snapshot: { a: null } });
      send({ type: "RUN_FINISHED", result: "done" });
    });
    const { run } = await supervise(t, worker, agent);
    assert.equal((await run.ended()).result, "done");
    const chunks = await run.chunks();
    assert.equal((await acceptedMessages(chunks))[0].content, "null");
    assert.deepEqual(output(chunks), ['{"type":"info","message":"connected"}']);
    assert.deepEqual(chunks.find((chunk) => chunk.snapshot).snapshot, { a: null });
  });

  test("events that are written one by one go in few batches, whole and in order", async (t) => {
    const agent = script("ag-ui", async ({ note, sleep, finish }) => {
      for (let n = 0; n < 300; n++) note(await sleep(5, n));
      finish();
    });
    const { cli, run } = await supervise(t, worker, ["--flush-interval", "500ms", ...agent]);
    await cli.exits(0);
    const events = await run.events();
    const times = [...new Set(events.map(({ at }) => at))];
    assert.deepEqual(
      values(
        events.map(({ chunk }) => chunk),
        "note",
      ),
      [...Array(300).keys()],
    );
    assert.ok(times.length <= (times.at(-1) - times[0]) / 500 + 5, `${times.length} batches`);
  });

  test("an agent is stopped even if the terminal that would be told is stuck", async (t) => {
    const [box, run] = [new Sandbox(t), await worker.createRun()];
    const cli = box.join(run, sh("seq 200000; echo 1 > written; sleep 600"), {}, [
      "sh",
      "-c",
      'exec "$@" 2>&1',
      "-",
    ]);
    cli.child.stdout.pause();
    await box.written("written");
    await run.until((record) => record.lastSeq > 200_000);
    await run.cancel();
    assert.deepEqual(await cli.exited, [143, null]);
    cli.child.stdout.resume();
  });

  test("a terminal that no one reads holds up nothing", async (t) => {
    const { cli, run } = await supervise(t, worker, ["--", "seq", "50000"]);
    cli.child.stdout.pause();
    assert.deepEqual(await cli.exited, [0, null]);
    cli.child.stdout.resume();
    assert.equal(output(await run.chunks()).length, 50_000);
  });
});

describe("memory", () => {
  const LINE = "head -c 100000000 /dev/zero | tr '\\0' x";
  const pause = `echo 1 > written; ${gate("go")}`;

  test("a line of 100 MB is split, in under 100 MB", async (t) => {
    const { box, cli, run } = await supervise(t, worker, sh(`${LINE}; echo; echo next; ${pause}`));
    await box.written("written");
    await run.until((record) => record.lastSeq >= 2 + Math.ceil(1e8 / 65536));
    assert.ok(peakMegabytes(cli) < 100, `${peakMegabytes(cli)} MB`);
    box.write("go");
    await cli.exits(0);
    const pieces = values(await run.chunks(), "agent.output");
    assert.equal(pieces.pop().text, "next");
    assert.equal(
      pieces.reduce((sum, { text }) => sum + text.length, 0),
      1e8,
    );
    assert.deepEqual(pieces.map(({ partial }) => partial).slice(-2), [true, undefined]);
  });

  test("an event of 100 MB is cut, in under 100 MB", async (t) => {
    const event = `printf '{"type":"CUSTOM","value":"'; ${LINE}; echo '","name":"huge"}'`;
    const { cli, run } = await supervise(t, worker, [
      "--format",
      "ag-ui",
      ...sh(`${event}; ${pause}`),
    ]);
    assert.match((await logged(run, (chunk) => chunk.name === "huge")).value, /bytes cut\]$/);
    assert.ok(peakMegabytes(cli) < 100, `${peakMegabytes(cli)} MB`);
  });

  test("a flood of 1 GB is spooled in under 100 MB, and fails the run at the log's limit", async (t) => {
    const small = await startWorker({ vars: { MAX_LOG_BYTES: "20000000" } }, t);
    const flood = `yes $(printf %0200d 0) | head -c 1000000000`;
    const agent = sh(`echo 1 > up; ${gate("down")}; ${flood}; ${pause}`);
    const { box, cli, run } = await supervise(t, small, agent);
    await box.written("up");
    await small.kill();
    box.write("down");
    await box.written("written", 240_000);
    assert.ok(peakMegabytes(cli) < 100, `${peakMegabytes(cli)} MB`);
    await small.restart();
    await cli.exits(143);
    assert.partialDeepStrictEqual(await run.record(), {
      error: { code: "log_limit" },
      agent: { state: "exited" },
    });
  });
});
