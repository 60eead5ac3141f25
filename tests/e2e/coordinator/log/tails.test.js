import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  FINISHED,
  KIB,
  MIB,
  ndjson,
  note,
  notes,
  readSse,
  socketTail,
  sseTail,
  startWorker,
  together,
} from "../support/index.js";

const worker = await startWorker();

for (const [kind, openTail, cleanEnd] of [
  ["WebSocket", socketTail, 1000],
  ["SSE", sseTail, "ended"],
]) {
  together(`a tail over ${kind}`, () => {
    it("replays, follows, sends the record and ends", async () => {
      const run = await activeRun(worker);
      const tail = await openTail(run);
      await tail.frame((frame) => frame.seq === 0);
      await run.append(note(1));
      await tail.frame((frame) => frame.seq === 1);
      await run.append([FINISHED, note("late")]);
      assert.equal(await tail.ended(), cleanEnd);
      assert.deepEqual(tail.frames.slice(0, -1), await run.events());
      assert.partialDeepStrictEqual(tail.frames.at(-1), {
        type: "status",
        record: { runId: run.runId, status: "completed", lastSeq: 2 },
      });
    });

    it("starts after lastSeq, also inside a batch or beyond the log", async () => {
      const run = await worker.createRun();
      await run.append(notes(5));
      const tails = [await openTail(run, "lastSeq=2"), await openTail(run, "lastSeq=6")];
      await run.append([...notes(3, 5), FINISHED]);
      tails.push(await openTail(run, "lastSeq=8"));
      await Promise.all(tails.map((tail) => tail.ended()));
      assert.deepEqual(
        tails.map((tail) => tail.seqs()),
        [[3, 4, 5, 6, 7, 8], [7, 8], []],
      );
      for (const tail of tails) assert.equal(tail.frames.at(-1).type, "status");
    });

    it("misses and repeats nothing when it joins during a flood", async () => {
      const run = await worker.createRun();
      const opening = [];
      for (let batch = 0; batch < 30; batch++) {
        if (batch % 5 === 0) opening.push(openTail(run));
        await run.append(notes(100, batch * 100));
      }
      await run.exit();
      for (const tail of await Promise.all(opening)) {
        assert.equal(await tail.ended(), cleanEnd);
        assert.deepEqual(tail.seqs(), [...Array(3001).keys()]);
      }
    });

    it("stays open for late events until the bridge closes, if asked", async () => {
      const run = await activeRun(worker);
      const tail = await openTail(run, "late=true");
      await run.append(FINISHED);
      await run.append(note("late"));
      await tail.frame((frame) => frame.chunk?.value === "late");
      assert.equal(tail.end, undefined);
      await run.exit();
      assert.equal(await tail.ended(), cleanEnd);
      assert.partialDeepStrictEqual(tail.frames.at(-1), {
        record: { lateEvents: 1, bridge: { state: "closed" } },
      });
    });

    it("sees the watchdog end a run that nothing else touches", async () => {
      const run = await worker.createRun({ timeouts: { connect: "1s", warning: "200ms" } });
      const tail = await openTail(run);
      await tail.ended();
      assert.deepEqual(
        tail.frames.map(({ chunk, type }) => chunk?.name ?? chunk?.type ?? type),
        ["runwarden.warning", "RUN_ERROR", "status"],
      );
    });
  });
}

together("tails", () => {
  it("over SSE carry ids, and Last-Event-ID beats lastSeq", async () => {
    const run = await worker.createRun();
    await run.append([...notes(3), FINISHED]);
    const after = (id) => ({ headers: { "last-event-id": id } });
    const tail = await sseTail(run, "lastSeq=0", after("1"));
    await tail.ended();
    assert.match(tail.response.headers.get("content-type"), /^text\/event-stream/);
    assert.deepEqual(tail.ids, ["2", "3", undefined]);
    assert.equal((await worker.request("GET", `${run.path}/stream`, after("3"))).status, 204);
  });

  it("over SSE wait for a reader that has stopped, without holding up the run", async () => {
    const run = await worker.createRun();
    const unread = await worker.open("GET", `${run.path}/stream`);
    for (let i = 0; i < 8; i++) await run.append(Array(40).fill(note("x".repeat(100 * KIB))));
    assert.equal((await run.exit()).status, "completed");
    const tail = readSse(unread);
    assert.deepEqual([await tail.ended(), tail.seqs()], ["ended", [...Array(321).keys()]]);
  });

  it("over WebSocket answer ping, and never affect the run", async () => {
    const run = await activeRun(worker);
    const before = await run.record();
    const tail = await socketTail(run);
    for (const frame of [
      "ping",
      `{"type":"append"}\n${ndjson([FINISHED])}`,
      '{"type":"exit"}',
      Buffer.from([0xff]),
    ])
      tail.socket.send(frame);
    await tail.frame((frame) => frame === "pong");
    tail.socket.close();
    await tail.ended();
    assert.deepEqual(await run.record(), before);
  });

  it("close a WebSocket that has too much outstanding, and it resumes", async () => {
    const run = await worker.createRun();
    let tail = await socketTail(run);
    tail.socket.pause();
    for (let i = 0; i < 24; i++) await run.append(Array(4).fill(note("x".repeat(MIB - 100))));
    await run.exit();
    tail.socket.resume();
    assert.equal(await tail.ended(), 1013);
    const seqs = tail.seqs();
    for (let attempt = 0; attempt < 100 && tail.end === 1013; attempt++) {
      tail = await socketTail(run, `lastSeq=${seqs.at(-1) ?? -1}`);
      await tail.ended();
      seqs.push(...tail.seqs());
    }
    assert.deepEqual([tail.end, seqs], [1000, [...Array(97).keys()]]);
  });
});
