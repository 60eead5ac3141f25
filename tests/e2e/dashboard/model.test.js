import assert from "node:assert/strict";
import { test } from "node:test";
import { millis, span } from "../../../dashboard/src/model/format.ts";
import { sentence } from "../../../dashboard/src/model/liveness.ts";
import { Log } from "../../../dashboard/src/model/log.ts";
import {
  future,
  histogram,
  pack,
  Scale,
  warnedSince,
} from "../../../dashboard/src/model/timeline.ts";
import { say } from "../people/support.js";

test("limits are read, and durations written short", () => {
  assert.deepEqual(["500ms", "90s", "48h", "none"].map(millis), [500, 90e3, 48 * 3600e3, Infinity]);
  assert.deepEqual([-5, 59e3, 90e3, 720e3, 5400e3, 180e6].map(span), [
    "0s",
    "59s",
    "1m 30s",
    "12m",
    "1h 30m",
    "2d 2h",
  ]);
});

test("a long message is split into short rows, and no character is lost or halved", () => {
  for (const deltas of [
    ["a😀".repeat(20_000)],
    Array(9000).fill("word\n"),
    Array(9000).fill("😀b"),
  ]) {
    const log = new Log();
    for (const [seq, delta] of deltas.entries()) log.add({ seq, at: seq, chunk: say(delta) });
    const bodies = log.rows.map((row) => row.body);
    assert.equal(bodies.join(""), deltas.join(""));
    assert.ok(bodies.every((body) => body.length <= 4001 && body.isWellFormed()));
  }
});

test("the histogram counts every event once, and marks the late ones", () => {
  const events = [1000, 1000, 5000, 60_000, 61_000].map((at, seq) => ({ at, seq }));
  const buckets = histogram(events, new Scale(1000, 61_000), 3);
  const shown = buckets.map(({ count, late }) => `${count}${late ? " late" : ""}`);
  assert.deepEqual(shown, ["2", "1", "1", "1 late"]);
});

test("overlapping work gets rows, and a crowd of short calls few bars", () => {
  const scale = new Scale(0, 100_000, 200_000, 75);
  const overlapping = [
    { start: 0 },
    { start: 10_000, end: 20_000 },
    { start: 30_000, end: 40_000 },
  ];
  assert.deepEqual(
    pack(overlapping, scale).map((bar) => bar.row),
    [0, 1, 1],
  );
  const crowd = Array.from({ length: 50_000 }, (_, n) => ({ start: 2 * n, end: 2 * n + 1 }));
  const bars = pack([...crowd, { name: "open", start: 100_000 }], scale);
  assert.deepEqual(
    bars.map((bar) => bar.count),
    [50_000, 1],
  );
});

const custom = (name, value) => ({ type: "CUSTOM", name, value });

/** A run that was warned of a silence a minute ago, and has a minute left. */
function warnedRun(changes = {}, watchdog = {}) {
  const run = {
    status: "running",
    phase: "active",
    updatedAt: 0,
    waitingCalls: 0,
    onStall: "stop",
    nudges: 2,
    nudgesUsed: 0,
    agent: { state: "alive" },
    bridge: { state: "open" },
    watchdog: { warned: true, clock: "stall", deadline: 420_000, open: [], ...watchdog },
    ...changes,
  };
  return { run, unanswered: [], now: 360_000 };
}

test("the supervisor's reports are neither rows nor the agent's activity", () => {
  const log = new Log();
  const chunks = [
    custom("agent.output", { text: "working" }),
    custom("supervisor.usage", { usage: [{ totalTokens: 5 }] }),
    custom("supervisor.processes", { busy: true }),
  ];
  for (const [seq, chunk] of chunks.entries()) log.add({ seq, at: seq, chunk });
  assert.deepEqual(log.activity, [{ seq: 0, at: 0 }]);
  assert.deepEqual(
    log.rows.map(({ kind }) => kind),
    ["output"],
  );
});

test("a warning of the budget does not change when the standing warning began", () => {
  const log = new Log();
  const warn = (at, clock, code) =>
    log.add({ seq: log.size, at, chunk: custom("runwarden.warning", { clock, code }) });
  warn(100, "stall", "stalled");
  warn(200, "custom", "loop");
  warn(300, "custom", "budget");
  assert.equal(warnedSince(warnedRun().run, log), 100);
  const looping = warnedRun({}, { clock: "custom", rules: [{ code: "loop", deadline: 420_000 }] });
  assert.equal(warnedSince(looping.run, log), 200);
  assert.match(sentence(looping), /warned \(loop\), fails in 1m\.$/);

  const unwarned = warnedRun({}, { warned: false, clock: null, deadline: null });
  assert.equal(warnedSince(unwarned.run, log), undefined);
  assert.deepEqual(future(unwarned), {});
});

test("a run whose agent may be nudged is not said to fail", () => {
  const agent = { state: "alive", can: ["message", "interrupt"] };
  assert.match(sentence(warnedRun({ agent })), /nudged or failed in 1m\.$/);
  assert.match(sentence(warnedRun({ agent, nudgesUsed: 2 })), /, fails in 1m\.$/);
  assert.match(sentence(warnedRun()), /, fails in 1m\.$/);
});

test("an ended run says that its files are still coming", () => {
  const ended = warnedRun({ phase: "ended", startedAt: 0, collecting: true });
  assert.match(sentence(ended), /the agent is handing in its files\.$/);
});
