import assert from "node:assert/strict";
import { test } from "node:test";
import { check } from "./checker.ts";
import { isApproved, Ledger } from "./ledger.ts";
import { LIMITS } from "./script.ts";

const note = (soak) => ({ type: "CUSTOM", name: "note", value: "text", soak });
const WARNING = { type: "CUSTOM", name: "runwarden.warning" };
const [A, B, C] = [note(0), note(1), note(2)];

/**
 * A run on which all parties agree. `log` is what is stored before its terminal event, and `fields`
 * are added to its record.
 */
function ledger({ kind = "healthy", log = [A, B, C], code, fields, ...changes } = {}) {
  const chunks = [...log, { type: code ? "RUN_ERROR" : "RUN_FINISHED" }];
  const stored = chunks.map((chunk, seq) => ({ seq, at: 20, chunk }));
  const outcome = code ? { status: "failed", error: { code } } : { status: "completed" };
  const record = { ...outcome, finishedAt: 30, lastSeq: log.length, ...fields };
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

/** The app sent the messages "a" and "b". `states` has what became of each, after `queued`. */
function messages(taken, states = { a: ["delivered"], b: ["delivered"] }, changes = {}) {
  const texts = Object.keys(states);
  const change = (messageId, state) => ({ name: "runwarden.message", value: { messageId, state } });
  const events = texts.flatMap((text) => ["queued", ...states[text]].map((s) => change(text, s)));
  const state = (text) => states[text].at(-1) ?? "queued";
  return {
    can: ["message"],
    said: texts.map((text) => ({ text, interrupt: false, messageId: text })),
    taken: taken.map((text) => ({ text, offset: 0 })),
    log: [A, B, C, ...events],
    listed: texts.map((text) => ({ messageId: text, content: text, state: state(text) })),
    reportedUndelivered: new Set(texts.filter((text) => states[text].includes("undelivered"))),
    ...changes,
  };
}
const UNDELIVERED = { a: ["undelivered"] };
const refused = (code, at) => ({ can: ["message"], said: [{ text: "a", refusal: { code, at } }] });

const KEYS = [..."abcdefghij"];
const YES = KEYS.find(isApproved);
const NO = KEYS.find((key) => !isApproved(key));
const approval = (key, outcome, executions) => ({
  approvals: [{ key, isPrompt: executions === undefined, outcome }],
  executions: new Map(executions ? [[key, executions]] : []),
});

const launched = (runId, at) => ({
  runId,
  launch: { at, runId, agentToken: `agent ${runId}`, bridgeToken: `bridge ${runId}` },
});
const FILE = { name: "out/a", size: 1, sha256: "right" };
const COLLECTED = {
  ...launched("first", 1),
  files: [FILE],
  artifacts: [FILE],
  handedInAt: 40,
  settledAt: 40,
};
const INTERRUPTED = { ...launched("first", 1), kind: "interrupted", code: "interrupted" };
const RETRY = {
  ...launched("retry", 50),
  retryOf: "first",
  fields: { retryOf: "first", retries: 0 },
};
const retried = (changes, ...others) => ({
  ...INTERRUPTED,
  fields: { retriedAs: "retry" },
  others: [{ ...RETRY, ...changes }, ...others],
});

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
  "messages that were taken in order": [messages(["a", "b"])],
  "a message that was reported as undelivered": [messages([], UNDELIVERED)],
  "a late receipt": [messages(["a"], { a: ["undelivered", "delivered"] })],
  "a receipt that died with its agent": [messages(["a"], UNDELIVERED, { acknowledged: 0 })],
  "a message taken twice": [messages(["a", "a", "b"]), "message repeated"],
  "a retried message stored twice": [
    { listed: [{ content: "a" }, { content: "a" }] },
    "message repeated",
  ],
  "swapped messages": [messages(["b", "a"]), "message reordered"],
  "a skipped message": [messages(["b"], { ...UNDELIVERED, b: ["delivered"] }), "message reordered"],
  "a lost message reported as delivered": [messages(["a"]), "message lost"],
  "a message left queued": [messages([], { a: [] }), "message lost"],
  "a message that vanished": [messages([], UNDELIVERED, { listed: [] }), "message lost"],
  "a taken message reported as undelivered": [messages(["a"], UNDELIVERED), "receipt lost"],
  "a doubled receipt": [
    messages(["a"], { a: ["delivered", "delivered"] }),
    "message events differ",
  ],
  "a missing message.undelivered": [
    messages([], UNDELIVERED, { reportedUndelivered: new Set() }),
    "message webhook differs",
  ],
  "a message refused after the end": [refused("ended", 30)],
  "a message refused before the end": [refused("ended", 29), "message refused"],
  "a refusal for an agent that cannot take it": [{ ...refused("not_supported"), can: [] }],
  "a refusal for an agent that can take it": [refused("not_supported"), "message refused"],
  "an approved call": [approval(YES, "allowed", 1)],
  "a denied prompt": [approval(NO, "denied")],
  "a denied prompt that was allowed": [approval(NO, "allowed"), "approval misjudged"],
  "a denied call that was executed": [approval(NO, "denied", 1), "approval misjudged"],
  "an approved call executed twice": [approval(YES, "allowed", 2), "approval misjudged"],
  "a prompt that failed with no interrupt": [approval(YES, "interrupted"), "approval misjudged"],
  "a prompt that was asked twice": [
    { asked: new Map(Object.entries({ first: YES, second: YES })) },
    "approval repeated",
  ],
  "a wedged agent that was nudged first": [{ ...wedged, can: ["interrupt"], nudges: [{}] }],
  "a wedged agent that was not": [{ ...wedged, can: ["interrupt"] }, "nudge skipped"],
  "a nudge to a healthy agent": [{ nudges: [{}] }, "working agent nudged"],
  "files that were handed in": [COLLECTED],
  "a missing file": [{ ...COLLECTED, artifacts: [] }, "file lost"],
  "a changed file": [{ ...COLLECTED, artifacts: [{ ...FILE, sha256: "other" }] }, "file lost"],
  "run.settled during an upload": [{ ...COLLECTED, settledAt: 39 }, "settled early"],
  "a missing run.settled": [{ ...COLLECTED, settledAt: undefined }, "never settled"],
  "a next run after the files": [{ ...COLLECTED, others: [launched("next", 40)] }],
  "a next run during an upload": [
    { ...COLLECTED, others: [launched("next", 39)] },
    "next run started early",
  ],
  "a retry ahead of the queue": [retried({}, launched("next", 60))],
  "a retry behind the queue": [retried({}, launched("next", 45)), "retry overtaken"],
  "a missing retry": [INTERRUPTED, "retry missing"],
  "no retry when none is left": [{ ...INTERRUPTED, retries: 0 }],
  "no retry of a run that was not launched": [{ ...INTERRUPTED, launch: undefined }],
  "a retry of a run that was not launched": [
    { ...retried(), launch: undefined },
    "retry unwarranted",
  ],
  "a retry of a cancelled run": [
    { ...retried(), kind: "cancelled", code: "aborted" },
    "retry unwarranted",
  ],
  "two retries": [retried({}, { ...RETRY, runId: "twin" }), "retry unwarranted"],
  "a retry with as many retries": [
    retried({ fields: { ...RETRY.fields, retries: 1 } }),
    "retry differs",
  ],
  "a retry that does not name its first run": [
    retried({ fields: { retries: 0 } }),
    "retry differs",
  ],
  "a first run that does not name its retry": [{ ...retried(), fields: {} }, "retry differs"],
  "a retry with the old tokens": [
    retried({ launch: { ...INTERRUPTED.launch, at: 50 } }),
    "retry differs",
  ],
  "a refused append": [{ surprises: ["append got 409"] }, "unexpected reply"],
  "an agent that never finished": [{ finished: false }, "agent stuck"],
};

for (const [name, [{ starts = [-60_000], others = [], ...changes }, ...rules]] of Object.entries(
  CASES,
)) {
  test(`the checker ${rules.length ? "reports" : "accepts"} ${name}`, () => {
    assert.deepEqual(
      check([changes, ...others].map(ledger), starts).map(({ rule }) => rule),
      rules,
    );
  });
}
