import assert from "node:assert/strict";
import { test } from "node:test";
import { check } from "./checker.ts";
import { Ledger } from "./ledger.ts";
import { LIMITS } from "./script.ts";

const note = (soak) => ({ type: "CUSTOM", name: "note", value: "text", soak });
const WARNING = { type: "CUSTOM", name: "runwarden.warning" };
const [A, B, C] = [note(0), note(1), note(2)];

/** A run on which all parties agree. `log` is what is stored before its terminal event. */
function ledger({ kind = "healthy", log = [A, B, C], code, ...changes } = {}) {
  const chunks = [...log, { type: code ? "RUN_ERROR" : "RUN_FINISHED" }];
  const stored = chunks.map((chunk, seq) => ({ seq, at: 20, chunk }));
  const outcome = code ? { status: "failed", error: { code } } : { status: "completed" };
  const record = { ...outcome, finishedAt: 30, lastSeq: log.length };
  return Object.assign(new Ledger("0.0", kind), {
    sent: [A, B, C],
    acknowledged: 3,
    finished: true,
    stored,
    record,
    announced: record,
    tail: { late: true, events: stored, record },
    ...changes,
  });
}

const good = ledger();
const wedged = { kind: "wedged", diedAt: 10, code: "stalled", log: [A, B, C, WARNING] };
const tailOf = (...seqs) => ({ tail: { ...good.tail, events: seqs.map((n) => good.stored[n]) } });
const call = (tool, answer, executions) => ({
  calls: [{ key: "k", tool, madeAt: 10, answer, answeredAt: 19 }],
  executions: new Map(executions ? [["k", executions]] : []),
});
const CUT_OFF = { error: "the coordinator restarted, so its outcome is unknown" };

const CASES = {
  "a run that completed": [{}],
  "a wedged run that was warned and failed": [wedged],
  "a missing event that was never acknowledged": [{ log: [A, B], acknowledged: 2 }],
  "an idempotent call executed twice": [call("lookup", { result: "k" }, 2)],
  "a call that a restart cut off": [call("charge", CUT_OFF, 1)],
  "a missing event": [{ log: [A, C] }, "event lost"],
  "a doubled event": [{ log: [A, B, B, C] }, "event repeated"],
  "swapped events": [{ log: [A, C, B] }, "event reordered"],
  "an altered event": [{ log: [A, { ...B, value: "other" }, C] }, "event changed"],
  "a gap in seq": [
    { stored: good.stored.map((event) => ({ ...event, seq: event.seq * 2 })), tail: undefined },
    "log malformed",
  ],
  "a tail that skips": [tailOf(0, 2, 3), "tail differs"],
  "a tail that repeats": [tailOf(0, 1, 1, 2, 3), "tail differs"],
  "a tail that ends early": [tailOf(0, 1, 2), "tail differs"],
  "a healthy run that failed": [{ code: "stalled" }, "healthy run failed"],
  "a dozing run that failed": [{ kind: "dozing", code: "agent_lost" }, "healthy run failed"],
  "a failure a whole warning after a restart": [{ ...wedged, starts: [30 - LIMITS.warning, 31] }],
  "a failure sooner after a restart": [
    { ...wedged, starts: [-60_000, 31 - LIMITS.warning] },
    "warning cut short",
  ],
  "a run that completed just after a restart": [{ starts: [29] }],
  "a wedged run that goes on": [
    { ...wedged, record: { status: "running" }, announced: undefined, tail: undefined },
    "dead run left running",
  ],
  "warning after warning": [
    { ...wedged, log: [A, B, C, WARNING, WARNING, WARNING, WARNING] },
    "dead run warned in circles",
  ],
  "a failure with no warning": [{ ...wedged, log: [A, B, C] }, "dead run misjudged"],
  "a failure before the agent wedged": [{ ...wedged, diedAt: 40 }, "dead run misjudged"],
  "a wedged agent taken for lost": [{ ...wedged, code: "agent_lost" }, "dead run misjudged"],
  "a webhook with another outcome": [{ announced: { status: "failed" } }, "outcome changed"],
  "a missing webhook": [{ announced: undefined }, "webhook lost"],
  "a 404 from the bridge": [call("charge", { error: "HTTP 404" }, 0), "bridge refused"],
  "another call's result": [call("charge", { result: "other" }, 1), "bridge refused"],
  "an idempotent call given up": [call("lookup", CUT_OFF, 1), "bridge refused"],
  "an idempotent call given up after nine restarts": [
    { ...call("lookup", CUT_OFF, 9), starts: [9, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20] },
    "bridge refused",
  ],
  "an idempotent call given up after ten restarts": [
    { ...call("lookup", CUT_OFF, 10), starts: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19] },
  ],
  "a call executed twice": [call("charge", { result: "k" }, 2), "call executed twice"],
  "a refused append": [{ surprises: ["append got 409"] }, "unexpected reply"],
  "an agent that never finished": [{ finished: false }, "agent stuck"],
};

for (const [name, [{ starts = [-60_000], ...changes }, ...rules]] of Object.entries(CASES)) {
  test(`the checker ${rules.length ? "reports" : "accepts"} ${name}`, () => {
    assert.deepEqual(
      check([ledger(changes)], starts).map(({ rule }) => rule),
      rules,
    );
  });
}
