// What Cloudflare bills for: rows written, and time awake.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { check, sleep, until } from "../../tests/e2e/support/index.ts";
import { connect, exchange, link, streamUrl, Tail } from "../client.ts";
import { batch } from "../events.ts";
import { type Feed, streamed, supervised } from "../feeds.ts";
import { atLeast, atMost, type Measurement } from "../figure.ts";
import { type Endpoint, withWorkers } from "../platform.ts";
import type { Row } from "../session.ts";
import type { Reading } from "../workers/meter.ts";

export const HOUR = 3_600_000;
/** The default limits in milliseconds, except that `tool` is raised to outlast the hour. */
const LIMITS = { stall: 300_000, tool: 2 * HOUR, heartbeat: 90_000, warning: 120_000 };
const PING_INTERVAL = 10_000;

/** Rows and bytes are net of an empty run's, which `overheads` gives. */
export const rowsPerEvent: Row = (session) =>
  withWorkers(["metered", "metered", "meteredBaselines"], async ([alone, watched, baselines]) => {
    const events = session.size(2000, 20);
    const perEvent = async (worker: Endpoint, prepare: () => Promise<Feed>, hasViewer = false) => {
      const play = async (count: number) => {
        const before = await atRest(worker);
        const feed = await prepare();
        const tail = hasViewer ? new Tail(feed.streamUrl) : undefined;
        await tail?.opened;
        await feed.play({ events: count, perSecond: 100 });
        await tail?.finished;
        return since(before, await atRest(worker));
      };
      // The first run also makes the index's tables.
      await play(0);
      const net = since(await play(0), await play(events));
      return { rows: [net.rowsWritten / events], bytes: [net.storedBytes / events] };
    };
    const [unwatched, viewed, theirs] = await Promise.all([
      perEvent(alone, () => supervised(alone)),
      perEvent(watched, () => supervised(watched), true),
      perEvent(baselines, () => streamed(baselines)),
    ]);
    const beside = (ours: typeof theirs, counter: "rows" | "bytes") => ({
      unit: counter === "rows" ? "rows" : "B",
      runwarden: ours[counter],
      baseline: { name: "per-event", samples: theirs[counter] },
    });
    const work = "Rows written per event at 100 events/s, nobody watching";
    return [
      { work, ...beside(unwatched, "rows"), target: atMost(0.02) },
      { work: "The same with a viewer", ...beside(viewed, "rows"), target: atMost(0.216) },
      {
        work: "Stored per 120 B event, nobody watching",
        ...beside(unwatched, "bytes"),
        target: atMost(140),
      },
    ];
  });

export const deletion: Row = (session) =>
  withWorkers(["metered"], async ([worker]) => {
    const events = session.size(100_000, 1000);
    const run = await worker.createRun({ launch: false });
    for (let sent = 0; sent < events; sent += 100) await run.append(batch(100));
    await run.exit();
    const before = await atRest(worker);
    await check(worker.request("DELETE", run.path));
    // Rows that were not erased at once would be removed one by one after 8 s.
    await sleep(session.size(10_000, 0));
    const { rowsWritten } = since(before, await atRest(worker));
    const work = `Deleting a thread's last run, of ${events.toLocaleString("en")} events`;
    return [{ work, unit: "rows", runwarden: [rowsWritten], target: atMost(50) }];
  });

export const overheads: Row = () =>
  withWorkers(["meteredWithTool"], async ([worker]) => {
    /**
     * Measures the second of two executions, which leaves out costs that are paid only once: making
     * the index's tables, and a run's first contact.
     */
    const cost = async (work: () => Promise<unknown>) => {
      await work();
      const before = await atRest(worker);
      await work();
      return since(before, await atRest(worker));
    };
    const empty = await cost(async () => (await supervised(worker)).play({ events: 0 }));
    const run = await worker.createRun();
    const call = await cost(() => {
      const headers = { "idempotency-key": randomUUID() };
      return check(run.callTool("word_count", { text: "one two" }, { headers }));
    });
    const subject = "An empty run on a new thread";
    return [
      { work: `${subject}: written`, unit: "rows", runwarden: [empty.rowsWritten] },
      { work: `${subject}: stored`, unit: "kB", runwarden: [empty.storedBytes / 1000] },
      { work: "A tool call with a key: written", unit: "rows", runwarden: [call.rowsWritten] },
    ];
  });

/**
 * The runtime waits 10 s before it hibernates an object, and that wait cannot be shortened. So one
 * run plays the whole hour, too fast to hibernate, and a second plays a part of it slowly enough.
 */
export const silentHour: Row = (session) =>
  withWorkers(["metered", "metered"], async ([fast, slow]) => {
    const rows = (work: string, count: number): Measurement => {
      return { work, unit: "rows", runwarden: [count], target: atMost(60) };
    };
    const sleeps = (work: string, { alarms, constructions }: Reading): Measurement => ({
      work: `${work}: of ${alarms} checks, those that woke it from hibernation`,
      unit: "checks",
      runwarden: [constructions],
      target: atLeast(Math.max(alarms, 1)),
    });
    if (session.settings.realHour) {
      const hour = await silence(slow, 1, HOUR);
      return [rows("A silent hour", hour.rowsWritten), sleeps("A silent hour", hour)];
    }
    const duration = session.size(HOUR / 60, 2000);
    const [whole, part] = await Promise.all([
      silence(fast, 60, duration),
      silence(slow, 6, duration),
    ]);
    const checks = whole.alarms / Math.max(part.alarms, 1);
    return [
      rows(`A silent hour at 60× speed (${whole.alarms} checks)`, whole.rowsWritten),
      sleeps("Silence at 6× speed", part),
      rows("Those hibernating checks' rows, scaled to the hour", part.rowsWritten * checks),
    ];
  });

/**
 * Plays a silent run with an open step, a link that only pings, and a viewer. Every interval is
 * divided by `speed`.
 */
async function silence(worker: Endpoint, speed: number, duration: number): Promise<Reading> {
  const limits = Object.entries(LIMITS).map(([clock, ms]) => [clock, `${ms / speed}ms`]);
  const run = await worker.createRun({ timeouts: Object.fromEntries(limits) });
  const sockets = [await link(run), await connect(streamUrl(run))] as const;
  await exchange(sockets[0], '{"type":"append"}\n{"type":"STEP_STARTED","stepName":"tests"}');
  const pings = setInterval(() => {
    for (const socket of sockets) socket.send("ping");
  }, PING_INTERVAL / speed);
  try {
    const before = await atRest(worker);
    await sleep(duration);
    const after = await worker.meter();
    assert.equal((await run.record()).status, "running");
    return since(before, after);
  } finally {
    clearInterval(pings);
    for (const socket of sockets) socket.terminate();
  }
}

/** Reads the meter once it has stopped changing, so that updates of the index are included. */
export async function atRest(worker: Endpoint): Promise<Reading> {
  let last: Reading | undefined;
  const unchanged = async () => {
    const previous = last;
    last = await worker.meter();
    return last.rowsWritten === previous?.rowsWritten && last;
  };
  return until(unchanged, { interval: 500 });
}

export function since(before: Reading, after: Reading): Reading {
  const change = { ...after };
  for (const counter of Object.keys(change) as (keyof Reading)[])
    change[counter] -= before[counter];
  return change;
}
