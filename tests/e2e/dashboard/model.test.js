// The logic behind a run's timeline and details, without a browser.

import assert from "node:assert/strict";
import { test } from "node:test";
import { EventTimes } from "../../../dashboard/src/model/event-time.ts";
import { dollars, span } from "../../../dashboard/src/model/format.ts";
import { RunHistory } from "../../../dashboard/src/model/history.ts";
import {
  failurePositions,
  histogram,
  nearest,
  pack,
  Scale,
} from "../../../dashboard/src/model/timeline.ts";
import { usageByModel } from "../../../dashboard/src/model/usage.ts";
import { commandSpans, contact, warnedSince } from "../../../dashboard/src/model/vitals.ts";
import { openTool, say } from "../people/support.js";
import { custom } from "./log-events.js";

const EPOCH = 1_800_000_000_000;
const result = (toolCallId, rest) => ({ type: "TOOL_CALL_RESULT", toolCallId, ...rest });

/** Each chunk happens at the time of its index. */
function historyOf(chunks) {
  const history = new RunHistory();
  for (const [seq, chunk] of chunks.entries()) history.add({ seq, at: seq, chunk }, seq);
  return history;
}

/** Takes batches of `[storedAt, timestamp?, chunk?]` and gives when each happened, in seconds. */
function happened(clockError, ...batches) {
  const times = new EventTimes();
  const entry = ([at, stamp, chunk = say("x")]) => ({
    at: EPOCH + at * 1000,
    chunk:
      stamp === undefined ? chunk : { ...chunk, timestamp: EPOCH + (stamp + clockError) * 1000 },
  });
  return batches.flatMap((batch) => times.of(batch.map(entry))).map((at) => (at - EPOCH) / 1000);
}

test("durations and costs are written short", () => {
  const spans = [-5, 59e3, 90e3, 720e3, 5400e3, 180e6].map(span);
  assert.equal(spans.join(), "0s,59s,1m 30s,12m,1h 30m,2d 2h");
  assert.deepEqual([0, 0.0042, 1234.5].map(dollars), ["$0.00", "$0.0042", "$1,234.50"]);
});

test("a backlog is put where it happened, whatever the sandbox's clock says", () => {
  const warning = [300, undefined, custom("runwarden.warning", {})];
  for (const error of [0, 7, -7, 86_400, -86_400]) {
    const times = happened(error, [[5, 5]], [warning], [[600, 20], [600], [600, 80]], [[610, 610]]);
    assert.deepEqual(times, [5, 300, 20, 80, 80, 610]);
  }
});

test("a backlog with no earlier timestamp keeps its durations", () => {
  const backlog = [
    [600, 20],
    [600, 80],
  ];
  assert.deepEqual(happened(0, [[0]], backlog), [0, 20, 80]);
  assert.deepEqual(happened(-86_400, [[0]], backlog), [0, 540, 600]);
  assert.deepEqual(happened(86_400, [[0]], backlog), [0, 540, 600]);
});

test("a clock that is set back, or that stood still, is followed", () => {
  assert.deepEqual(
    happened(0, [
      [0, 0],
      [10, 9000],
      [20, 20],
      [30, 30],
    ]).slice(2),
    [20, 30],
  );
  assert.deepEqual(
    happened(0, [[0, 0]], [[900, 10]], [[940, 50]], [[950, 60]]).slice(2),
    [940, 950],
  );
});

test("events of any shape are read, and never happen after they were stored", () => {
  let seed = 1;
  const pick = (list) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return list[seed % list.length];
  };
  const odd = [undefined, null, "a", "", 0, -1, 1.8e9, 1e300, true, [], {}, EPOCH, EPOCH + 1e7];
  const types = [
    "TOOL_CALL_START",
    "TOOL_CALL_CHUNK",
    "TOOL_CALL_RESULT",
    "STEP_STARTED",
    "STEP_FINISHED",
    "SUBAGENT_STARTED",
    "SUBAGENT_ERROR",
    "CUSTOM",
  ];
  const names = [...odd, "supervisor.processes", "runwarden.call", "runwarden.warning"];
  const keys = [
    "timestamp",
    "toolCallId",
    "toolCallName",
    "stepName",
    "subagentRunId",
    "metadata",
    "value",
  ];
  const times = new EventTimes();
  const history = new RunHistory();
  for (let seq = 0; seq < 5000; seq += 5) {
    const entries = Array.from({ length: 5 }, (_, n) => {
      const rest = Object.fromEntries(keys.map((key) => [key, pick(odd)]));
      return {
        seq: seq + n,
        at: EPOCH + seq * 99,
        chunk: { type: pick(types), name: pick(names), ...rest },
      };
    });
    for (const [index, at] of times.of(entries).entries()) {
      assert.ok(Number.isInteger(at) && at <= entries[index].at);
      history.add(entries[index], at);
    }
  }
  const spans = Object.values(history.work).flat();
  assert.ok(spans.length > 100);
  assert.ok(
    spans.every(({ name, start, end = start }) => typeof name === "string" && end >= start),
  );
});

test("subagents with equal step names and tool ids are kept apart", () => {
  const of = (subagentRunId, chunk) => ({ ...chunk, subagentRunId });
  const step = { type: "STEP_STARTED", stepName: "plan" };
  const { work } = historyOf([
    of("a", openTool("Read", "1")),
    of("b", openTool("Grep", "1")),
    of("a", step),
    of("b", step),
    of("b", result("1", { metadata: { isError: true } })),
    of("b", { type: "SUBAGENT_FINISHED" }),
    result("1"),
  ]);
  assert.deepEqual(work.tool, [
    { name: "Read", start: 0, end: 6 },
    { name: "Grep", start: 1, end: 4, state: "failed" },
  ]);
  assert.deepEqual(
    work.step.map(({ end }) => end),
    [undefined, 5],
  );
});

test("only the agent's own events are activity, and a nudge is marked once", () => {
  const message = (messageId, from, interrupt) =>
    custom("runwarden.message", { messageId, from, interrupt });
  const { activity, marks } = historyOf([
    custom("agent.output", { text: "working" }),
    custom("supervisor.usage", { usage: [] }),
    message("1", "app", true),
    message("2", "watchdog", undefined),
    message("3", "watchdog", true),
    message("3", "watchdog", true),
  ]);
  assert.deepEqual(activity, [{ seq: 0, at: 0 }]);
  assert.deepEqual(
    marks.map(({ kind, at }) => [kind, at]),
    [["nudge", 4]],
  );
});

test("the histogram counts every event once, and marks the late ones", () => {
  const events = [1000, 1000, 5000, 60_000, 61_000].map((at, seq) => ({ at, seq }));
  const buckets = histogram(events, new Scale(1000, 61_000), 3);
  const shown = buckets.map(({ count, late }) => `${count}${late ? " late" : ""}`);
  assert.deepEqual(shown, ["2", "1", "1", "1 late"]);
  assert.deepEqual(
    [0, 6000, 59_000, 1e9].map((time) => nearest(events, time).seq),
    [0, 2, 3, 4],
  );
});

test("overlapping work gets rows, and 100,000 events get few bars that hide no failure", () => {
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

  const calls = Array.from({ length: 50_000 }, (_, n) => [
    openTool("Read", `${n}`),
    result(`${n}`, { metadata: { isError: n >= 25_000 } }),
  ]);
  const { work, activity } = historyOf([...calls.flat(), openTool("Bash")]);
  const bars = pack(work.tool, scale).map(({ count, failures }) => [count, failures]);
  assert.deepEqual(bars, [
    [50_000, 25_000],
    [1, 0],
  ]);
  const failures = failurePositions(work.tool, scale);
  assert.deepEqual([failures.length, failures[0], failures.at(-1)], [76, 37.5, 75]);
  assert.ok(histogram(activity, scale, Infinity).length <= 121);
});

test("a warning of the budget does not change when the standing warning began", () => {
  const warning = (clock, code) => custom("runwarden.warning", { clock, code });
  const history = historyOf([
    warning("stall", "stalled"),
    warning("custom", "loop"),
    warning("custom", "budget"),
  ]);
  const since = (watchdog) => warnedSince({ watchdog }, history);
  assert.equal(since({ warned: true, clock: "stall" }), 0);
  assert.equal(
    since({ warned: true, clock: "custom", deadline: 9, rules: [{ code: "loop", deadline: 9 }] }),
    1,
  );
  assert.equal(since({ warned: false, clock: "stall" }), undefined);
});

test("an agent that has long been unheard is neither well nor busy", () => {
  const agent = { state: "alive", lastSeenAt: 5000, processes: { busy: true, since: 1000 } };
  const at = (now) => ({ run: { agent, bridge: { state: "lingering" } }, verdict: {}, now });
  const busyUntil = (now) => commandSpans(at(now), new RunHistory()).map(({ end }) => end);
  assert.deepEqual([contact(at(6000)).tone, busyUntil(6000)], ["good", [undefined]]);
  assert.deepEqual(contact(at(605_000)), { at: 5000, tone: "idle", text: "heard 10m ago" });
  assert.deepEqual(busyUntil(605_000), [5000]);
});

test("usage is counted as the budget counts it, whatever its shape", () => {
  const totals = (usage) => usageByModel(usage).map(({ total }) => total);
  assert.deepEqual(
    totals([
      { inputTokens: 3, outputTokens: 5 },
      { inputTokens: 3, totalTokens: 9 },
    ]),
    [8, 9],
  );
  assert.deepEqual(
    totals([null, 7, { inputTokens: "3", outputTokens: -1, totalTokens: [2] }]),
    [0, 0, 0],
  );
  assert.deepEqual([undefined, "much", { totalTokens: 4 }].flatMap(totals), []);
});
