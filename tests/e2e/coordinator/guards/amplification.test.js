// Small requests that could make the object hold a great deal of memory.
import assert from "node:assert/strict";
import { it } from "node:test";
import {
  assertRefused,
  check,
  KIB,
  MIB,
  note,
  postMcp,
  readSse,
  rpc,
  socketTail,
  startWorker,
} from "../support/index.js";

const worker = await startWorker();
const upTo = (count) => [...Array(count).keys()];

it("an MCP batch cannot multiply a large reply", async () => {
  const tools = upTo(200).map((n) => ({ name: `t${n}`, description: "x".repeat(5 * KIB) }));
  const run = await worker.createRun({ tools });
  const batch = upTo(128).map((id) => rpc("tools/list", undefined, id));
  const replies = await check(postMcp(run, batch));
  assert.equal(replies.filter((reply) => reply.result).length, 9);
  assert.match(replies[127].error.message, /batch is over the limit of 8 MiB/);
});

it("an array of millions of non-events is refused at its first", async () => {
  const run = await worker.createRun();
  const body = `[${"0,".repeat(4 * MIB - 2)}0]`;
  await assertRefused(run.agent("events", { body }), 400, "invalid_event", /event 1:/);
});

it("SSE tails that wait for memory still get every event", async () => {
  const run = await worker.createRun();
  await run.append([note("x".repeat(4 * MIB - 100)), ...Array(20_000).fill({ type: "a" })]);
  await run.exit();
  const unread = await Promise.all(upTo(14).map(() => worker.open("GET", `${run.path}/stream`)));
  for (const tail of unread.map(readSse)) {
    assert.deepEqual([await tail.ended(), tail.seqs()], ["ended", upTo(20_002)]);
  }
});

it("WebSocket replays share one budget, and those that are cut short resume", async () => {
  const run = await worker.createRun();
  for (let i = 0; i < 5; i++) await run.append(Array(40).fill(note("x".repeat(100 * KIB))));
  await run.exit();
  const paused = [];
  for (let i = 0; i < 4; i++) {
    paused.push(await socketTail(run));
    paused[i].socket.pause();
  }
  const ends = [];
  for (let tail of paused) {
    tail.socket.resume();
    ends.push(await tail.ended());
    const seqs = tail.seqs();
    for (let tries = 0; tail.end === 1013 && tries < 201; tries++) {
      tail = await socketTail(run, `lastSeq=${seqs.at(-1)}`);
      await tail.ended();
      seqs.push(...tail.seqs());
    }
    assert.deepEqual(seqs, upTo(201));
  }
  assert.deepEqual(ends, [1000, 1000, 1013, 1013]);
});

it("a time limit that is not reached leaves nothing in memory", async (t) => {
  const shim = "tests/e2e/coordinator/support/wasm-memory.shim.js";
  const measured = await startWorker({ shim }, t);
  const sizeAfter = async (lists) => {
    for (let i = 0; i < lists; i++) await measured.get("/runs");
    return measured.get("/memory");
  };
  const warm = await sizeAfter(100);
  assert.ok((await sizeAfter(2000)) - warm <= 64 * KIB);
});
