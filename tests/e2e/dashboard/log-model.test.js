import assert from "node:assert/strict";
import { test } from "node:test";
import { readArguments } from "../../../dashboard/src/model/conversation/arguments.ts";
import { readMarkdown } from "../../../dashboard/src/model/conversation/markdown.ts";
import { MarkdownText } from "../../../dashboard/src/model/conversation/markdown-text.ts";
import { textOf } from "../../../dashboard/src/model/conversation/markup.ts";
import { cut } from "../../../dashboard/src/model/conversation/pieces.ts";
import { markupOf } from "../../../dashboard/src/model/conversation/row-markup.ts";
import { flatten } from "../../../dashboard/src/model/conversation/rows.ts";
import { patternOf, Search } from "../../../dashboard/src/model/conversation/search.ts";
import { Log } from "../../../dashboard/src/model/log.ts";
import { say } from "../people/support.js";
import { call, custom, numbered, output, result, subagent, think } from "./log-events.js";

function logOf(chunks, log = new Log()) {
  for (const chunk of chunks.flat()) log.add({ seq: log.size, at: 9999, chunk }, log.size);
  return log;
}

const read = (row) => "  ".repeat(row.item.depth) + textOf(markupOf(row)).trim();
const lines = (...chunks) => flatten(logOf(chunks).items, "all").map(read);
const elements = (markup) =>
  markup.flatMap((node) => (node.tag ? [node, ...elements(node.children)] : []));

/** Gives a function that picks one of its arguments, the same ones for the same seed. */
function picker(seed) {
  let state = seed;
  return (...choices) => {
    state = (state * 48271) % 2147483647;
    return choices[state % choices.length];
  };
}

test("results find their calls, in parallel and when an id is used twice", () => {
  const chunks = [
    call("a", "Read", { path: "one" }),
    call("a", "Read", { path: "two" }),
    call("b", "Bash", { command: "false" }),
    result("b", "no", { metadata: { isError: true, exitCode: 1 } }),
    result("a", "first"),
    result("a", "second"),
    result("c", "stray"),
  ];
  assert.deepEqual(lines(...chunks), [
    ...["Read one", "first", "Read two", "second"],
    ...["Bash false Failed: exit code 1", "no", "Tool call", "stray"],
  ]);
  const durations = logOf(chunks).items.map(({ at, end }) => end - at);
  assert.deepEqual(durations, [7, 6, 2, 0]);
});

test("interleaved messages and lines of output are each whole", () => {
  assert.deepEqual(
    lines(
      say("Hel", "a"),
      output("Over", { partial: true }),
      say("Wor", "b"),
      output("oops", { stream: "stderr" }),
      say("lo", "a"),
      output("write?"),
      say("ld", "b"),
      { type: "TEXT_MESSAGE_END", messageId: "a" },
      say("Again", "a"),
    ),
    ["Hello", "Overwrite?", "World", "oops", "Again"],
  );
});

test("a subagent stands inside the call that started it, however deep", () => {
  const inA = { subagentRunId: "A" };
  assert.deepEqual(
    lines(
      call("t", "Task", { description: "Look" }),
      say("Meanwhile"),
      subagent("A", "scout", { parentToolCallId: "t" }),
      { type: "STEP_STARTED", stepName: "subagent A", ...inA },
      subagent("B", "digger", { parentSubagentRunId: "A" }),
      { ...say("deep", "d"), subagentRunId: "B" },
      { type: "SUBAGENT_ERROR", subagentRunId: "B", message: "gave up" },
      { ...say("found", "f"), ...inA },
      result("t", "report"),
    ),
    [
      ...["Task Look", "scout Subagent", "  digger Subagent Failed", "    deep", "  gave up"],
      ...["  found", "report", "Meanwhile"],
    ],
  );
  const chain = numbered(20_000, (n) =>
    subagent(`s${n}`, "s", { parentSubagentRunId: `s${n - 1}` }),
  );
  const rows = flatten(logOf(chain).items, "all");
  assert.equal(rows.length, 20_000);
  assert.ok(rows.every((row) => row.item.depth <= 5));
});

test("a result is shown only if the agent has not said it, and reports are no rows", () => {
  const finished = (result) => ({ type: "RUN_FINISHED", result });
  const reports = [custom("supervisor.usage", {}), custom("supervisor.processes", { busy: true })];
  assert.deepEqual(lines(say("Done.\n"), reports, finished("Done.")), ["Done.", "Finished"]);
  assert.deepEqual(lines(say("a", "1"), say("b", "2"), finished("a\nb")), ["a", "b", "Finished"]);
  assert.deepEqual(lines(say("look"), finished("ok")), ["look", "Finished", "ok"]);
  assert.deepEqual(lines(finished({ passed: 3 })), ["Finished", "passed: 3"]);
});

test("arguments are readable, and none is lost or rounded", () => {
  const shown = (args) => {
    const { subject, sections } = readArguments(args.trim ? args : JSON.stringify(args));
    return [subject, ...sections.map(({ text }) => text)].filter(Boolean);
  };
  assert.deepEqual(shown({ command: 'echo "a"', timeout: 5 }), ['echo "a"', "timeout: 5"]);
  assert.deepEqual(shown({ file_path: "f", old_string: "a\nb", new_string: "c" }), [
    "f",
    "-a\n-b\n+c",
  ]);
  assert.deepEqual(shown({ changes: [{ path: "f", kind: "add", diff: "x\n" }] }), ["add f", "+x"]);
  assert.deepEqual(shown({ to: ["x"], body: "1\n2", in: { n: null, s: "" } }), [
    'to:\n  - x\nbody:\n  1\n  2\nin:\n  n: null\n  s: ""',
  ]);
  assert.deepEqual(shown('{"id":12345678901234567890}'), ["id: 12345678901234567890"]);
  assert.deepEqual(shown({ todos: [1] }), ["todos:\n  - 1"]);
  assert.deepEqual(shown({}), []);
  for (const odd of ['{"command":"ec', `{"a":${"[".repeat(50_000)}${"]".repeat(50_000)}}`]) {
    assert.ok(shown(odd).join("").includes(odd.slice(5, -10)));
  }
});

test("entities are decoded once, and not in code", () => {
  const text = (source) => textOf(readMarkdown(source)).trim();
  assert.equal(
    text("&lt;a&gt; &copy; &#x1F600; &#38;amp; &nope; `&lt;` \\&lt;"),
    "<a> © 😀 &amp; &nope; &lt; &lt;",
  );
  assert.equal(text("&#x202e;"), "\\u202e");
  const [, link] = elements(readMarkdown("[a](http://127.0.0.1/?a=1&amp;b=2&copy=3)"));
  assert.equal(link.attributes.href, "http://127.0.0.1/?a=1&b=2&copy=3");
});

test("Markdown that is too intricate is shown as it was written", () => {
  const table = `${"|a".repeat(400)}\n${"|-".repeat(400)}\n${"x\n".repeat(70)}`;
  for (const source of [`${">".repeat(3000)}a`, `${"- ".repeat(1500)}a`, table]) {
    const markup = readMarkdown(source);
    assert.equal(elements(markup).length, 1);
    assert.equal(textOf(markup).trim(), source.trim());
  }
});

test("a long code block stays code, and a long table a table", () => {
  const code = numbered(1000, (n) => `# *line* ${n}\n`).join("\n");
  const table = numbered(500, (n) => `| row ${n} |\n`).join("");
  const source = `Intro\n\n~~~~md\n${code}~~~\n~~~~\n**After**\n\n| H |\n|---|\n${table}`;
  const rows = flatten(logOf([say(source)]).items, "all");
  const all = rows.flatMap((row) => elements(markupOf(row)));
  const texts = (tag) => all.filter((node) => node.tag === tag).map((node) => textOf([node]));
  assert.ok(rows.length > 10);
  assert.equal(texts("pre").join("\n").replace(/\n+/g, "\n"), `${code}~~~`.replace(/\n+/g, "\n"));
  assert.deepEqual(texts("strong"), ["After"]);
  assert.deepEqual(
    texts("td"),
    numbered(500, (n) => `row ${n}`),
  );
});

test("random Markdown gives the same bounded pieces however it arrives, and only safe markup", () => {
  const tags =
    /^(p|h[3-6]|blockquote|pre|hr|br|[ou]l|li|input|strong|em|del|code|a|span|div|t\w+)$/;
  for (let seed = 1; seed <= 25; seed++) {
    const pick = picker(seed);
    const deltas = numbered(900, (n) =>
      pick(
        ...[
          "\n",
          "\n",
          "\n\n",
          "\r\n",
          "```",
          "~~~",
          "> ",
          "- ",
          "1. ",
          "    ",
          "# ",
          "*",
          "_",
          "`",
        ],
        ...[
          "|a|\n|-|\n",
          "[x](",
          "![",
          "](javascript:x)",
          "http://127.0.0.1/",
          "<b>",
          "&#",
          "[ ] ",
        ],
        ...[` w${n}w `, n % 40 ? "😀" : "😀".repeat(2500)],
      ),
    );
    const whole = deltas.join("");
    const streamed = new MarkdownText();
    for (const delta of deltas) {
      streamed.append(delta);
      streamed.pieces();
    }
    const pieces = streamed.pieces();
    assert.deepEqual(pieces, new MarkdownText(whole).pieces(), `seed ${seed}`);
    const words = (text) => new Set(text.match(/w\d+w/g));
    assert.deepEqual(
      words(pieces.map(({ source }) => source).join("")),
      words(whole),
      `seed ${seed}`,
    );
    for (const { source } of pieces) {
      assert.ok(source.length <= 11_000 && source.isWellFormed(), `seed ${seed}`);
      for (const { tag, attributes } of elements(readMarkdown(source))) {
        assert.match(tag, tags);
        assert.match(attributes.href ?? "http:", /^(https?|mailto):/);
      }
    }
    const plain = cut(whole).map(({ source }) => source);
    assert.equal(plain.join(""), whole);
    assert.ok(plain.every((source) => source.length <= 4000 && source.isWellFormed()));
  }
});

test("events with fields of any type can be read and shown", () => {
  const types = [
    ...["START", "CONTENT", "CHUNK", "END"].flatMap((end) => [
      `TEXT_MESSAGE_${end}`,
      `REASONING_MESSAGE_${end}`,
    ]),
    ...["START", "ARGS", "CHUNK", "END", "RESULT"].map((end) => `TOOL_CALL_${end}`),
    ...["STEP_STARTED", "STEP_FINISHED", "SUBAGENT_STARTED", "SUBAGENT_FINISHED", "SUBAGENT_ERROR"],
    ...["RUN_FINISHED", "RUN_ERROR", "CUSTOM", "CUSTOM", "CUSTOM", "NEW"],
  ];
  const keys = `messageId delta role toolCallId toolCallName content metadata stepName subagentRunId
    parentToolCallId parentSubagentRunId description result outcome message code text state`.split(
    /\s+/,
  );
  const names = [
    "agent.output",
    "agent.receipt",
    "runwarden.message",
    "runwarden.call",
    "supervisor.warning",
  ];
  for (let seed = 1; seed <= 30; seed++) {
    const pick = picker(seed);
    const odd = () =>
      pick(undefined, null, "", "a", "b", "delivered", 7, true, [], [null], { toString: 1 }, [
        { type: "text" },
      ]);
    const members = () => Object.fromEntries(keys.map((key) => [key, odd()]));
    const log = new Log();
    for (let batch = 0; batch < 5; batch++) {
      const event = () => ({
        ...members(),
        type: pick(...types),
        name: pick(...names, odd()),
        value: pick(members(), odd()),
      });
      const rows = flatten(logOf(numbered(40, event), log).items, "all");
      assert.equal(new Set(rows.map(({ key }) => key)).size, rows.length);
      for (const row of rows) assert.doesNotMatch(read(row), /\[object|undefined/, `seed ${seed}`);
    }
  }
});

test("a search finds what is on screen, and reads a growing message only where it grew", () => {
  const log = logOf([
    call("a", "Bash", { command: 'echo "it’s"' }),
    result("a", "\x1b[31m2 tests\x1b[0m failed"),
    think("the *very* **last**\nstep (a+b)"),
    say("filler\n\n".repeat(5000)),
  ]);
  const scan = (search) => {
    const steps = search.scan(flatten(log.items, "all"));
    for (let reads = 0; ; reads++) {
      const { done, value } = steps.next();
      if (done) return { total: value.total, reads };
    }
  };
  for (const query of ['echo "it\'s"', " TESTS  failed\n", "very last step", "(a+b)"]) {
    assert.equal(scan(new Search(patternOf(query))).total, 1, query);
  }
  const search = new Search(patternOf("filler"));
  assert.ok(scan(search).reads > 100);
  logOf([say("filler")], log);
  assert.deepEqual(scan(search), { total: 5001, reads: 1 });
});
