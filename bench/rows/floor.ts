// The rows whose baseline is the floor. In each, one client waits for one reply at a time.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { WebSocket } from "ws";
import { until } from "../../tests/e2e/support/index.ts";
import { append, bearer, connect, exchange, link, send } from "../client.ts";
import { batch, toolBatch } from "../events.ts";
import { type Measurement, ratioAtLeast } from "../figure.ts";
import { BATCH } from "../logs.ts";
import { type Endpoint, withWorkers } from "../platform.ts";
import { type Row, repeat, type Session } from "../session.ts";

const ROUNDS = 9;

export const ingestHttp: Row = (session) =>
  withWorkers(["runwarden", "baselines"], async ([worker, baselines]) => {
    const [count, body] = [session.size(200, 4), Buffer.from(batch(BATCH))];
    const samples = await session.interleave(worker, ROUNDS, {
      async runwarden() {
        const run = await worker.createRun();
        const batches = await repeat(count, (index) => append(run, body, index * BATCH));
        assert.equal((await run.record()).lastSeq, count * BATCH - 1);
        return batches * BATCH;
      },
      async floor() {
        const url = await newFloor(baselines);
        return BATCH * (await repeat(count, () => send(`${url}/events`, {}, body)));
      },
    });
    return againstFloor("Ingest in batches of 500, HTTP", "events/s", samples, 0.7);
  });

export const ingestLink: Row = (session) => {
  const events = batch(BATCH);
  return overLink(session, "Ingest in batches of 500, link", () => events);
};

export const ingestTools: Row = (session) =>
  overLink(session, "The same, where four events in five are of tool calls", (offset) =>
    toolBatch(offset, BATCH),
  );

function overLink(session: Session, work: string, batchAt: (offset: number) => string) {
  return withWorkers(["runwarden", "baselines"], async ([worker, baselines]) => {
    const count = session.size(200, 4);
    const frames = Array.from({ length: count }, (_, index) => {
      const offset = index * BATCH;
      return Buffer.from(`{"type":"append","offset":${offset}}\n${batchAt(offset)}`);
    });
    const ingest = async (socket: WebSocket) => {
      const batches = await repeat(count, (index) => exchange(socket, frames[index] as Buffer));
      socket.close();
      return batches * BATCH;
    };
    const samples = await session.interleave(worker, ROUNDS, {
      async runwarden() {
        const run = await worker.createRun();
        const speed = await ingest(await link(run));
        // A warning would be one more event.
        assert.equal((await run.record()).lastSeq, count * BATCH - 1);
        return speed;
      },
      floor: async () => ingest(await connect(`${await newFloor(baselines)}/link`)),
    });
    return againstFloor(work, "events/s", samples, 0.7);
  });
}

export const tool: Row = (session) =>
  withWorkers(["withTool", "baselines"], async ([worker, baselines]) => {
    const params = { name: "word_count", arguments: { text: "the quick brown fox jumps" } };
    const call = (url: string, token: string) => {
      const headers = {
        ...bearer(token),
        accept: "application/json, text/event-stream",
        "content-type": "application/json",
        "mcp-protocol-version": "2025-11-25",
      };
      return repeat(session.size(500, 5), async (id) => {
        const body = JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params });
        assert.match(String(await send(url, headers, body)), /"text":"5"/);
      });
    };
    const samples = await session.interleave(worker, ROUNDS, {
      async runwarden() {
        const run = await worker.createRun();
        return call(run.bridgeUrl, run.bridgeToken);
      },
      floor: async () => call(`${await newFloor(baselines)}/tool`, "unread"),
    });
    return againstFloor("A Rust host tool through the bridge", "calls/s", samples, 0.7);
  });

export const create: Row = (session) =>
  withWorkers(["runwarden", "baselines"], async ([worker, baselines]) => {
    const count = session.size(50, 3);
    const samples = await session.interleave(worker, ROUNDS, {
      async runwarden() {
        let reply = "";
        const runs = await repeat(count, async () => {
          reply = String(await send(`${worker.url}/runs`, bearer(worker.key), "{}"));
        });
        // Wait until the index has caught up, or its work would slow the floor's turn.
        const listed = async () => (await worker.request("GET", "/runs")).text;
        await until(async () => (await listed()).includes(JSON.parse(reply).runId));
        return runs;
      },
      floor: () => repeat(count, () => newFloor(baselines)),
    });
    return againstFloor("Creating a run on a new thread", "runs/s", samples, 0.6);
  });

export async function newFloor(baselines: Endpoint): Promise<string> {
  const url = `${baselines.url}/floor/${randomUUID()}`;
  await send(`${url}/create`, {}, "{}");
  return url;
}

function againstFloor(
  work: string,
  unit: string,
  { runwarden, floor }: { runwarden: number[]; floor: number[] },
  ratio: number,
): Measurement[] {
  const baseline = { name: "floor", samples: floor };
  return [{ work, unit, runwarden, baseline, target: ratioAtLeast(ratio) }];
}
