// The rows whose baseline is the per-event design.

import assert from "node:assert/strict";
import { readPages, send, streamUrl, Tail } from "../client.ts";
import { batch, clock, stampOf } from "../events.ts";
import { type Feed, streamed, supervised } from "../feeds.ts";
import { atMost, quantile, ratioAtLeast, ratioAtMost } from "../figure.ts";
import { FINISHED, fill } from "../logs.ts";
import { withWorkers } from "../platform.ts";
import { number } from "../report.ts";
import { type Row, rate } from "../session.ts";

const TAILS = 50;

const perEvent = (samples: number[]) => ({ name: "per-event", samples });

export const wholeRun: Row = (session) =>
  withWorkers(["runwarden", "baselines"], async ([worker, baselines]) => {
    const total = session.size(100_000, 200);
    const play = (prepare: () => Promise<Feed>) => async (isWarmUp: boolean) => {
      const events = isWarmUp ? 2000 : total;
      return rate(events, async () => (await prepare()).play({ events }));
    };
    const { ours, theirs } = await session.interleave(worker, 2, {
      ours: play(() => supervised(worker)),
      theirs: play(() => streamed(baselines)),
    });
    return [
      {
        work: `${number(total)} events, one write each, through \`runwarden run\``,
        unit: "events/s",
        runwarden: ours,
        baseline: perEvent(theirs),
        target: ratioAtLeast(20),
      },
    ];
  });

export const replay: Row = (session) =>
  withWorkers(["runwarden", "baselines"], async ([worker, baselines]) => {
    const events = session.size(100_000, 1000);
    const [run, url] = [await worker.createRun(), `${baselines.url}/per-event/replayed`];
    await fill(run, events);
    await run.append(FINISHED);
    await send(`${url}/import`, {}, `${batch(events)}\n${FINISHED}`);
    const read = (all: () => Promise<number>) => () =>
      rate(events, async () => assert.equal(await all(), events + 1));
    const { socket, theirs, pages } = await session.interleave(worker, 7, {
      socket: read(() => new Tail(streamUrl(run)).finished),
      theirs: read(() => new Tail(`${url}/stream?`).finished),
      pages: read(() => readPages(run)),
    });
    const [work, unit] = [`Replay of ${number(events)} events`, "events/s"];
    const baseline = { name: "per-event, WebSocket", samples: theirs };
    return [
      { work: `${work}, WebSocket`, unit, runwarden: socket, baseline, target: ratioAtLeast(1) },
      { work: `${work}, pages`, unit, runwarden: pages, baseline, target: ratioAtLeast(3) },
    ];
  });

export const burst: Row = (session) =>
  withWorkers(["runwarden", "baselines"], async ([worker, baselines]) => {
    const events = session.size(2000, 20);
    /** Measures from the agent's first write until every tail has received the last event. */
    const fanOut = async (feed: Feed) => {
      let [first, last] = [0, 0];
      const tails = Array.from({ length: TAILS }, () => {
        let seen = 0;
        return new Tail(feed.streamUrl, (frame) => {
          if (!frame.includes('"delta"')) return;
          first ||= stampOf(String(frame)) ?? 0;
          if (++seen === events) last = clock();
        });
      });
      await Promise.all(tails.map((tail) => tail.opened));
      await feed.play({ events });
      for (const tail of tails) assert.ok((await tail.finished) > events);
      return (1e6 * events * TAILS) / (last - first);
    };
    const { ours, theirs } = await session.interleave(worker, 3, {
      ours: async () => fanOut(await supervised(worker)),
      theirs: async () => fanOut(await streamed(baselines)),
    });
    return [
      {
        work: `A burst of ${number(events)} events to ${TAILS} tails`,
        unit: "frames/s",
        runwarden: ours,
        baseline: perEvent(theirs),
        target: ratioAtLeast(4),
      },
    ];
  });

export const latency: Row = (session) =>
  withWorkers(["runwarden", "baselines"], async ([worker, baselines]) => {
    const watch = (prepare: () => Promise<Feed>) => async (isWarmUp: boolean) => {
      const [feed, events] = [await prepare(), isWarmUp ? 100 : session.size(300, 10)];
      const delays: number[] = [];
      const tail = new Tail(feed.streamUrl, (frame) => {
        const [now, stamp] = [clock(), stampOf(String(frame))];
        if (stamp) delays.push((now - stamp) / 1000);
      });
      await tail.opened;
      await feed.play({ events, perSecond: 100 });
      await tail.finished;
      assert.equal(delays.length, events);
      return delays;
    };
    const { batched, theirs, eager } = await session.interleave(worker, 3, {
      batched: watch(() => supervised(worker)),
      theirs: watch(() => streamed(baselines)),
      eager: watch(() => supervised(worker, ["--flush-interval", "0"])),
    });
    const at = (share: number, rounds: number[][]) => rounds.map((all) => quantile(all, share));
    return [
      {
        work: "Write to viewer at 100 events/s, p99",
        unit: "ms",
        runwarden: at(0.99, batched),
        baseline: perEvent(at(0.99, theirs)),
        target: atMost(75),
      },
      {
        work: "The same with `--flush-interval 0`, p50",
        unit: "ms",
        runwarden: at(0.5, eager),
        baseline: perEvent(at(0.5, theirs)),
        target: ratioAtMost(1.5),
      },
    ];
  });
