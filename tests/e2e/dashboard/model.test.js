import assert from "node:assert/strict";
import { test } from "node:test";
import { millis, span } from "../../../dashboard/src/model/format.ts";
import { Log } from "../../../dashboard/src/model/log.ts";
import { histogram, pack, Scale } from "../../../dashboard/src/model/timeline.ts";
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
