// Local workerd enforces no memory limit, so these rows measure what a deployed isolate would hold.

import assert from "node:assert/strict";
import { once } from "node:events";
import { type Run, sleep } from "../../tests/e2e/support/index.ts";
import { bearer, connect, open, readPages, streamUrl, Tail } from "../client.ts";
import { batch, EVENT_BYTES } from "../events.ts";
import { atMost, type Measurement } from "../figure.ts";
import { BATCH, FINISHED, fill } from "../logs.ts";
import { type Endpoint, withWorkers } from "../platform.ts";
import type { Row } from "../session.ts";

const MB = 1e6;
const BODY_LIMIT = 8 << 20;
const REQUESTS = 10;
const MOST_ATTEMPTS = 60;

export const replayMemory: Row = (session) =>
  withWorkers(["metered"], async ([worker]) => {
    const megabytes = session.size(200, 1);
    const events = BATCH * Math.ceil((megabytes * MB) / EVENT_BYTES / BATCH);
    const run = await worker.createRun();
    await fill(run, events);
    await run.append(FINISHED);
    const wasm = async (reader: string): Promise<Measurement> => ({
      work: `Wasm memory after replaying ${megabytes} MB to ${reader}`,
      unit: "MB",
      runwarden: [(await worker.meter()).wasmBytes / MB],
      target: atMost(64),
    });

    assert.equal(await readPages(run), events + 1);
    assert.equal(await new Tail(streamUrl(run)).finished, events + 1);
    await once((await open(streamUrl(run))).resume(), "end");
    const fast = await wasm("fast readers (pages, WebSocket, SSE)");

    const [socket, stream] = [await connect(streamUrl(run)), await open(streamUrl(run))];
    socket.pause();
    await sleep(session.size(3000, 100));
    const stalled = await wasm("readers that have stopped (WebSocket, SSE)");
    socket.terminate();
    stream.destroy();
    return [fast, stalled];
  });

export const largeRequests: Row = () =>
  withWorkers(["metered"], async ([worker]) => {
    const events = Math.floor(BODY_LIMIT / (EVENT_BYTES + 1));
    const body = Buffer.from(batch(events));
    const runs = await Promise.all(Array.from({ length: REQUESTS }, () => worker.createRun()));
    const setbacks = { refused: 0, cut: 0 };
    const sending = Promise.all(runs.map((run) => insist(run, body, setbacks)));
    const [, peak] = await Promise.all([sending, peakMemory(worker, sending)]);
    for (const run of runs) assert.equal((await run.record()).lastSeq, events - 1);
    const retries = `${setbacks.refused} refusals, ${setbacks.cut} cut connections`;
    return [
      {
        work: `Ten 8 MiB requests at once (${retries}): wasm, heap and buffers at peak`,
        unit: "MB",
        runwarden: [peak / MB],
        target: atMost(128),
      },
    ];
  });

/** Appends, obeying `Retry-After`. A refusal that comes mid-upload can cut the connection. */
async function insist(run: Run, body: Buffer, setbacks: { refused: number; cut: number }) {
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const url = `${run.agentUrl}/events?offset=0`;
    const response = await open(url, bearer(run.agentToken), body).catch(() => undefined);
    if (!response) {
      setbacks.cut++;
      await sleep(1000);
      continue;
    }
    await once(response.resume(), "end");
    if (response.statusCode === 200) return;
    setbacks.refused++;
    const pause = response.headers["retry-after"];
    assert.ok(pause, `HTTP ${response.statusCode} without Retry-After`);
    await sleep(1000 * Number(pause));
  }
  throw new Error(`A large request was refused ${MOST_ATTEMPTS} times`);
}

/**
 * The most memory in use during `work`. It is sampled between the isolate's turns, and includes
 * garbage that has not been collected yet.
 */
async function peakMemory(worker: Endpoint, work: Promise<unknown>): Promise<number> {
  const inspector = await worker.inspect();
  const done = Promise.allSettled([work]).then(() => true);
  let peak = 0;
  do {
    const { usedSize, backingStorageSize } = await inspector.call("Runtime.getHeapUsage");
    peak = Math.max(peak, usedSize + backingStorageSize);
  } while (!(await Promise.race([done, sleep(2, false)])));
  inspector.close();
  return peak + (await worker.meter()).wasmBytes;
}
