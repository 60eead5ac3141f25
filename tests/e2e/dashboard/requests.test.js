// The logic behind waiting calls, without a browser.
import assert from "node:assert/strict";
import { test } from "node:test";
import { argsSource, parseReply } from "../../../dashboard/src/api/reply.ts";
import { argumentLines, inParts } from "../../../dashboard/src/model/arguments.ts";
import { markHidden } from "../../../dashboard/src/model/characters.ts";
import { readQuestions, resultOf } from "../../../dashboard/src/model/questions.ts";
import { outcomeOf, tell, track } from "../../../dashboard/src/model/requests.ts";

const marked = (text) =>
  markHidden(text)
    .map(({ text, isMark }) => (isMark ? `‹${text}›` : text))
    .join("");

/** Seeded choices, and JSON text that is made of the awkward cases. */
function generator(seed) {
  let state = seed;
  const below = (n) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % n;
  };
  const pick = (items) => items[below(items.length)];
  const some = (make) => Array.from({ length: below(4) }, make);
  const LETTERS = [
    "a",
    '"',
    "\\",
    "\n",
    "\r",
    "}",
    "\u2028",
    "\ud83d",
    "😀",
    "//",
    "x".repeat(1999),
  ];
  const NAMES = [
    "args",
    "calls",
    "questions",
    "question",
    "options",
    "requestedSchema",
    "properties",
    "enum",
    "oneOf",
    "__proto__",
  ];
  const string = () => JSON.stringify(below(2) ? pick(NAMES) : some(() => pick(LETTERS)).join(""));
  const object = (depth) => `{${some(() => `${string()} : ${value(depth + 1)}`)}}`;
  const value = (depth) => {
    const kind = below(depth > 4 ? 2 : 4);
    if (kind < 2)
      return kind ? string() : pick(["1.10", "-0", "1e400", "9007199254740993", "null"]);
    return kind === 2 ? object(depth) : `[${some(() => value(depth + 1))}]`;
  };
  return () => object(0);
}

test("hidden characters are named, and ordinary text is left alone", () => {
  for (const [text, expected] of [
    ["a\u200b\u200b\u200bb", "a‹U+200B ×3›b"],
    ["\u2066\u202e\u200f", "‹U+2066›‹U+202E›‹U+200F›"],
    ["ok\u{e0041}\u{e0100}", "ok‹U+E0041›‹U+E0100›"],
    ["a\ufe0f 😀\ufe01", "a‹U+FE0F› 😀‹U+FE01›"],
    ["🏴\u{e0072}\u{e006d}\u{e007f}", "🏴‹U+E0072›‹U+E006D›‹U+E007F›"],
    ["\x1b[31m\0\x7f\x9b\r\t", "‹ESC›[31m‹NUL›‹U+007F›‹U+009B›‹CR›‹TAB›"],
    ["\xa0\u2003\u3000\u3164\u2800\xad", "‹NBSP›‹U+2003›‹U+3000›‹U+3164›‹U+2800›‹U+00AD›"],
    ["\ud83d\u2028\ufeff", "‹U+D83D›‹U+2028›‹U+FEFF›"],
  ]) {
    assert.equal(marked(text), expected);
  }
  const ordinary = "é Привет 日本語 مرحبا हिन्दी ❤️ 👩🏽‍💻 1️⃣ 🇳🇴 🏴󠁧󠁢󠁳󠁣󠁴󠁿 \\u200b";
  assert.equal(marked(ordinary), ordinary);
});

test("any arguments keep their text, and lose nothing when they are laid out", () => {
  const next = generator(7);
  for (let round = 0; round < 400; round++) {
    const sources = [next(), next()];
    const calls = sources.map((args) => `{"result":${next()},"args":${args},"x":${next()}}`);
    const reply = parseReply(`{"calls":[${calls}],"cursor":null}`);
    assert.deepEqual(reply.calls.map(argsSource), sources);

    const tokens = sources[0].match(/"(?:[^"\\]|\\.)*"|[^\s"{}[\],:]+/gs) ?? [];
    const expected = tokens.map((token) => (token[0] === '"' ? JSON.parse(token) : token)).join("");
    const lines = inParts(argumentLines(sources[0])).flat();
    const shown = lines.map(({ key = "", kind, text, number }) =>
      kind === "note" || kind === "bracket" ? key : `${key}${number > 1 ? "\n" : ""}${text}`,
    );
    assert.equal(shown.join(""), expected);
    assert.ok(lines.every(({ text }) => [...text].length <= 2000));

    const { questions = [] } = readQuestions(reply.calls[0].args) ?? {};
    assert.ok(questions.every(({ text }) => typeof text === "string"));
  }
});

test("empty values show, and a key repeats only within its own object", () => {
  const lines = argumentLines('{"a":{},"b":[{"a":""}],"\\u0061":[]}');
  assert.deepEqual(
    lines.map(({ key = "", text, isRepeatedKey }) => `${key}${isRepeatedKey ? "!" : ""}${text}`),
    ["a{}", "b[", "{", "a", "}", "]", "a![]"],
  );
});

test("Codex's questions of the same text are answered by their ids", () => {
  const questions = ["a", "b"].map((id) => ({ id, question: "Name?", options: null }));
  const given = ["x", "y"].map((typed) => ({ chosen: [], typed }));
  assert.deepEqual(resultOf(readQuestions({ questions }).questions, given), {
    result: { a: "x", b: "y" },
  });
  assert.equal(
    readQuestions({ questions: [{ question: "Same" }, { question: "Same" }] }),
    undefined,
  );
});

test("an MCP form is answered in its fields' own types", () => {
  const properties = {
    count: { type: "integer", title: "How many" },
    sure: { type: "boolean" },
    size: { type: "string", oneOf: [{ const: "s", title: "Small" }] },
    tags: { type: "array", items: { enum: ["x", "y"] } },
    note: { type: "string" },
  };
  const { questions } = readQuestions({ requestedSchema: { properties, required: ["count"] } });
  const withCount = (typed) =>
    resultOf(questions, [
      { chosen: [], typed },
      ...[1, 0, 1].map((n) => ({ chosen: [n], typed: "" })),
    ]);
  assert.equal(
    JSON.stringify(withCount(" +09007199254740993 ").result),
    '{"count":9007199254740993,"sure":false,"size":"s","tags":["y"]}',
  );
  assert.deepEqual(withCount("1.5"), { problem: "“How many” needs a whole number." });
  assert.deepEqual(withCount(" "), { problem: "“How many” has no answer yet." });
});

test("a call's later state tells how its wait for approval ended", () => {
  const call = { callId: "c", name: "publish", state: "approval" };
  const told = (now, unconfirmed) => tell(call, outcomeOf({ call, unconfirmed }, now));
  const failed = (error) => ({ state: "failed", error });
  assert.equal(outcomeOf({ call }, call), undefined);
  assert.equal(told({ state: "pending" }), "Someone else approved publish.");
  assert.match(
    told(failed("the call timed out: the app gave no answer within 1s")),
    /^Someone else approved publish: it then failed/,
  );
  assert.equal(
    told(failed("the call was cancelled by its caller")),
    "The call of publish was cancelled: the agent withdrew it.",
  );
  const denied = failed("the call was denied: no");
  assert.equal(
    told(denied, { approve: false, reason: "no" }),
    "The call of publish was denied: no.",
  );
  assert.equal(told(denied, { approve: true }), "Someone else denied publish: no.");
});

test("requests keep their order, and old ones go unless they are shown", () => {
  let requests = [];
  for (let n = 0; n < 50; n++) {
    requests = track(requests, [{ callId: `${n}`, state: "approval" }], "0 approval");
  }
  const kept = [0, ...Array.from({ length: 21 }, (_, n) => 29 + n)];
  assert.deepEqual(
    requests.map(({ call }) => Number(call.callId)),
    kept,
  );
});
