import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { Runwarden } from "runwarden";
import { aiChat } from "runwarden/ai";
import { tanstackChat } from "runwarden/tanstack";
import {
  check,
  FINISHED,
  Run,
  STARTED,
  startReceiver,
  startWorker,
  together,
  unique,
  until,
} from "../coordinator/support/index.js";
import { startBackend } from "./backend.js";
import { agUiPage, aiPage, tanstackPage } from "./pages.js";

const runner = await startReceiver();
const worker = await startWorker({ services: { RUNNER: runner } });
const backend = await startBackend(worker);

const PAGES = { ai: aiPage, tanstack: tanstackPage, "ag-ui": agUiPage };
const CAN = { headers: { "runwarden-can": "message" } };
const NO_RESULT = "fails: The run ended before this call had a result.";

// Every run uses the same ids, as a simple agent would.
const say = (delta, messageId = "m") => ({ type: "TEXT_MESSAGE_CHUNK", messageId, delta });
const think = (delta) => ({ type: "REASONING_MESSAGE_CHUNK", messageId: "r", delta });
const call = (toolCallId, toolCallName) => [
  { type: "TOOL_CALL_START", toolCallId, toolCallName },
  { type: "TOOL_CALL_ARGS", toolCallId, delta: '{"n":' },
  { type: "TOOL_CALL_ARGS", toolCallId, delta: "1}" },
  { type: "TOOL_CALL_END", toolCallId },
];
const result = (toolCallId, content, metadata) => ({
  type: "TOOL_CALL_RESULT",
  messageId: `${toolCallId}-result`,
  toolCallId,
  content,
  metadata,
});

function newThread(t, format) {
  const id = unique();
  const api = `${backend.url}/${format}/${id}`;
  return {
    id,
    api,
    async load(options) {
      const page = await PAGES[format](api, options);
      t.after(page.close);
      return page;
    },
    /** The thread's nth launched run, once its agent has started. */
    async agent(index = 0) {
      const launches = () => runner.requests.filter(({ body }) => body.threadId === id);
      const run = new Run(worker, (await until(() => launches()[index])).body);
      await check(run.agent("heartbeat", CAN));
      await run.append(STARTED);
      return run;
    },
    runs: async () => (await worker.get(`/runs?threadId=${id}`)).runs,
  };
}

async function sent(t, format, events = []) {
  const thread = newThread(t, format);
  const page = await thread.load();
  page.send("Fix it");
  const run = await thread.agent();
  if (events.length > 0) await run.append(events);
  return { thread, page, run };
}

function shows(page, status, lines) {
  const seen = () => [page.status(), page.shown()];
  const describe = () => JSON.stringify({ wanted: [status, lines], seen: seen(), e: page.error() });
  return until(() => isDeepStrictEqual(seen(), [status, lines]), { describe, timeout: 30_000 });
}

describe("across a restart of the coordinator", () => {
  it("each client sends, reloads in mid-run and resumes with every word once", async (t) => {
    const opening = ["user: Fix it", "assistant: Done before.", "user: Again"];
    const begun = [...opening, 'calls: Bash {"n":1}', "gets: ok"];
    const chats = await Promise.all(
      Object.keys(PAGES).map(async (format) => {
        const { thread, page, run } = await sent(t, format, [say("Done before.", "m0"), FINISHED]);
        await run.exit();
        await shows(page, "ready", opening.slice(0, 2));
        page.send("Again");
        const live = await thread.agent(1);
        await live.append([...call("c", "Bash"), result("c", "ok"), say("one ")]);
        await shows(page, "streaming", [...begun, "assistant: one "]);
        await page.close();
        await live.append(say("two "));
        const reloaded = await thread.load();
        await shows(reloaded, "streaming", [...begun, "assistant: one two "]);
        return { format, thread, live, page: reloaded };
      }),
    );

    await worker.restart();

    await Promise.all(
      chats.map(async ({ format, thread, live, page }) => {
        await live.append(say("three "));
        // The adapters hide the restart. AG-UI's client sees the cut, and has to load again.
        if (format === "ag-ui") await shows(page, "error", [...begun, "assistant: one two "]);
        const pages = [await thread.load(), ...(format === "ag-ui" ? [] : [page])];
        for (const page of pages) {
          await shows(page, "streaming", [...begun, "assistant: one two three "]);
        }
        await live.append([say("four"), FINISHED]);
        await live.ended();
        for (const page of [...pages, await thread.load()]) {
          await shows(page, "ready", [...begun, "assistant: one two three four"]);
        }
        assert.equal((await thread.runs()).length, 2);
      }),
    );
  });
});

for (const [format, adapter] of Object.entries({ ai: aiChat, tanstack: tanstackChat })) {
  together(`the ${format} adapter`, () => {
    it("shows reasoning, text, calls, results and failures, and keeps them", async (t) => {
      const { thread, page, run } = await sent(t, format, [
        think("Hmm"),
        say("Looking\n\ndata: é🙂"),
        ...call("a", "Read"),
        ...call("b", "Bash"),
        { ...say("A subagent's words", "s"), subagentRunId: "sub" },
        result("a", "text"),
        result("b", "exit 1", { isError: true }),
        result("unknown", "lost"),
        { type: "CUSTOM", name: "progress", value: 1 },
        say("Done", "m2"),
        FINISHED,
      ]);
      const answer = [
        "assistant: Looking\n\ndata: é🙂",
        'calls: Read {"n":1}',
        "gets: text",
        'calls: Bash {"n":1}',
        "fails: exit 1",
        "assistant: Done",
      ];
      await shows(page, "ready", ["user: Fix it", "thinks: Hmm", ...answer]);
      assert.ok(page.custom.includes("progress") && page.custom.includes("runwarden.misplaced"));
      assert.equal((await run.record()).owner, "acme");
      await shows(await thread.load(), "ready", ["user: Fix it", ...answer]);
    });

    it("shows a failure, also after a reload, and closes the open call", async (t) => {
      const failure = { type: "RUN_ERROR", message: "Out of credit", code: "billing" };
      const { thread, page, run } = await sent(t, format, [...call("c", "Bash"), failure]);
      const lines = ["user: Fix it", 'calls: Bash {"n":1}', NO_RESULT];
      await shows(page, "error", lines);
      assert.equal(page.error(), "Out of credit");
      const reloaded = await thread.load();
      await shows(reloaded, "ready", lines);
      const { runId, status, error } = reloaded.messages().at(-1).metadata;
      assert.deepEqual([runId, status, error.code], [run.runId, "failed", "billing"]);
    });

    it("stops the live run and the queued ones, and shows them as cancelled", async (t) => {
      const { thread, page, run } = await sent(t, format, [say("one")]);
      await worker.createRun({
        threadId: thread.id,
        messages: [{ role: "user", content: "Next" }],
      });
      assert.equal((await page.stop()).status, 204);
      await run.exit();
      await shows(page, "error", ["user: Fix it", "assistant: one"]);
      const messages = (await thread.load()).messages();
      assert.deepEqual(
        messages.map(({ role, metadata }) => metadata?.status ?? role),
        ["user", "aborted", "user", "aborted"],
      );
      assert.equal((await fetch(`${thread.api}/stream`)).status, 204);
    });

    it("makes no second run for a repeated send", async (t) => {
      const { thread, page } = await sent(t, format, [say("one"), FINISHED]);
      await shows(page, "ready", ["user: Fix it", "assistant: one"]);
      await page.repeat();
      await shows(page, "ready", ["user: Fix it", "assistant: one"]);
      const posts = backend.requests.filter((r) => r.path.includes(thread.id) && r.body);
      assert.deepEqual([posts.length, (await thread.runs()).length], [2, 1]);
    });

    it("follows a retry, with a correction, through a reload and a cut", async (t) => {
      const { thread, page, run } = await sent(t, format, call("c", "Bash"));
      await run.say({ content: "Gently" });
      await run.exit({ error: { code: "interrupted", message: "SIGTERM" } });
      const retry = await thread.agent(1);
      await retry.append([...call("c", "Bash"), result("c", "ok"), say("one ")]);
      const bash = 'calls: Bash {"n":1}';
      const lines = ["user: Fix it", bash, NO_RESULT, "user: Gently", bash, "gets: ok"];
      const pages = [page, await thread.load()];
      for (const page of pages) await shows(page, "streaming", [...lines, "assistant: one "]);

      backend.cut(thread.id);
      // TanStack's client reconnects by itself. The AI SDK's reports the cut, and is asked to.
      for (const page of format === "ai" ? pages : []) {
        await shows(page, "error", [...lines, "assistant: one "]);
        page.chat.resumeStream();
        await shows(page, "streaming", [...lines, "assistant: one "]);
      }
      await retry.append([say("two"), FINISHED]);
      for (const page of [...pages, await thread.load()]) {
        await shows(page, "ready", [...lines, "assistant: one two"]);
      }
    });

    it("replays a run that ends between the history and the resume", async (t) => {
      const { thread, run } = await sent(t, format, [say("one")]);
      const page = await thread.load({ beforeResume: () => run.append(FINISHED) });
      await shows(page, "ready", ["user: Fix it", "assistant: one"]);
    });

    it("reads a history of several pages", async (t) => {
      const words = Array.from({ length: 250 }, (_, n) => `w${n}`);
      const { thread } = await sent(t, format, [...words.map((w) => say(w, w)), FINISHED]);
      const lines = words.map((word) => `assistant: ${word}`);
      await shows(await thread.load(), "ready", ["user: Fix it", ...lines]);
    });

    it("shows each word of a disorderly log once", async (t) => {
      let seed = 14;
      const pick = (items) => {
        seed = (seed * 48_271) % 2_147_483_647;
        return items[seed % items.length];
      };
      const types = [
        ...["START", "CONTENT", "END", "CHUNK"].map((edge) => `TEXT_MESSAGE_${edge}`),
        ...["START", "CONTENT", "END", "CHUNK"].map((edge) => `REASONING_MESSAGE_${edge}`),
        ...["START", "ARGS", "END", "RESULT"].map((edge) => `TOOL_CALL_${edge}`),
      ];
      const events = Array.from({ length: 150 }, (_, n) => {
        const type = pick(types);
        const messageId = type[0] + pick([1, 2, 3]);
        if (!type.startsWith("TOOL")) return { type, messageId, delta: `${type[0]}${n};` };
        const toolCallId = pick(["a", "b", "c"]);
        return { type, messageId: `x${n}`, toolCallId, toolCallName: "T", delta: "{", content: "" };
      });
      const { thread, page } = await sent(t, format, [...events, FINISHED]);
      await until(() => ["ready", "error"].includes(page.status()));
      assert.equal(page.error(), undefined);
      const words = (text, pattern) => text.match(pattern).sort();
      const said = events.filter(({ type }) => /CONTENT|CHUNK/.test(type));
      const all = said.map(({ delta }) => delta).join("");
      assert.deepEqual(words(page.shown().join(), /[TR]\d+;/g), words(all, /[TR]\d+;/g));
      const reloaded = await thread.load();
      assert.deepEqual(words(reloaded.shown().join(), /T\d+;/g), words(all, /T\d+;/g));
    });

    it("lets go of the coordinator when the browser leaves a quiet run", async (t) => {
      const { thread, run } = await sent(t, format);
      let tail;
      function watch(url, init) {
        if (url.includes("/ag-ui")) tail = init.signal;
        return fetch(url, init);
      }
      const runwarden = new Runwarden({ url: worker.url, key: worker.key, fetch: watch });
      const { body } = await adapter(runwarden, thread.id).resume(new Request(thread.api));
      const leave = new AbortController();
      const reading = body.pipeTo(new WritableStream(), { signal: leave.signal });
      await until(() => tail);
      leave.abort();
      await assert.rejects(reading, { name: "AbortError" });
      assert.deepEqual([tail.aborted, (await run.record()).phase], [true, "active"]);
    });

    it("neither reads nor stops another thread's run", async (t) => {
      const { thread: theirs, run } = await sent(t, format, [say("private")]);
      const { api } = newThread(t, format);
      const names = { id: theirs.id, threadId: theirs.id, runId: run.runId };
      const replay = await (await fetch(`${api}/stream?${new URLSearchParams(names)}`)).text();
      assert.match(replay, /This thread has no such run/);
      assert.doesNotMatch(replay, /private/);
      assert.deepEqual((await (await fetch(`${api}?threadId=${theirs.id}`)).json()).messages, []);
      const stop = await fetch(`${api}/stop`, { method: "POST", body: JSON.stringify(names) });
      assert.deepEqual([stop.status, (await run.record()).phase], [204, "active"]);
    });

    it("refuses a bad request, and names the cause", async (t) => {
      const thread = newThread(t, format);
      const user = (text) => ({
        id: "u",
        role: "user",
        content: text,
        parts: [{ type: "text", text }],
      });
      const post = (body) => fetch(thread.api, { method: "POST", body });
      const only = (message) => JSON.stringify({ messages: [message] });
      await (await post(only(user("first")))).body.cancel();
      for (const [body, status, cause] of [
        ["{", 400, /not JSON/],
        ["null", 400, /must be the user's/],
        [only({ ...user("x"), role: "system" }), 400, /must be the user's/],
        [only({ ...user("x"), id: 7 }), 400, /needs an `id`/],
        [only(user(" \n")), 400, /no text and no file/],
        [only(user("edited")), 409, /already sent/],
      ]) {
        const reply = await post(body);
        assert.equal(reply.status, status, body);
        assert.match((await reply.json()).error, cause);
      }
      assert.equal((await thread.runs()).length, 1);

      const wrongKey = new Runwarden({ url: worker.url, key: "wrong" });
      assert.equal(
        (await adapter(wrongKey, thread.id).history(new Request(thread.api))).status,
        502,
      );
      assert.throws(() => adapter(wrongKey, undefined), /needs a thread's id/);
    });

    it("ends with an error when it cannot follow the run any more", async (t) => {
      const { thread, run } = await sent(t, format, [say("one")]);
      let hasStreamed = false;
      // The stream closes cleanly before its end, and the key is refused from then on.
      async function closeEarly(url, init) {
        if (hasStreamed) return fetch(url, { ...init, headers: {} });
        hasStreamed = url.includes("/ag-ui");
        if (!hasStreamed) return fetch(url, init);
        return new Response(":\n\n", { headers: { "content-type": "text/event-stream" } });
      }
      const runwarden = new Runwarden({ url: worker.url, key: worker.key, fetch: closeEarly });
      const text = await (
        await adapter(runwarden, thread.id).resume(new Request(thread.api))
      ).text();
      assert.ok(text.includes(run.runId));
      assert.match(text, /"type":"(error|RUN_ERROR)"/);
      assert.doesNotMatch(text, /"type":"(finish|RUN_FINISHED)"/);
    });
  });
}

together("one client's own features", () => {
  it("the AI SDK's files reach the runner, and come back in the history", async (t) => {
    const thread = newThread(t, "ai");
    const url = "data:image/png;base64,AAAA";
    const files = [{ type: "file", mediaType: "image/png", filename: "a.png", url }];
    (await thread.load()).chat.sendMessage({ text: "See", files });
    const run = await thread.agent();
    const source = { type: "data", value: "AAAA", mimeType: "image/png" };
    assert.deepEqual(run.messages[0].content, [
      { type: "image", source, metadata: { filename: "a.png" } },
      { type: "text", text: "See" },
    ]);
    await run.append(FINISHED);
    await shows(await thread.load(), "ready", [`file: a.png ${url}`, "user: See"]);
  });

  it("the AI SDK's replay goes before a queued message", async (t) => {
    const { thread } = await sent(t, "ai", [say("one")]);
    await worker.createRun({ threadId: thread.id, messages: [{ role: "user", content: "Next" }] });
    await shows(await thread.load(), "streaming", ["user: Fix it", "assistant: one", "user: Next"]);
  });

  it("TanStack's stop() cancels the run through cancelUrl", async (t) => {
    const { page, run } = await sent(t, "tanstack", [say("one")]);
    page.chat.stop();
    await run.until((record) => record.phase === "stopping");
  });

  it("AG-UI's client cannot join another thread's run", async (t) => {
    const { run } = await sent(t, "ag-ui", [say("private")]);
    const body = JSON.stringify({ threadId: run.threadId, runId: run.runId, messages: [] });
    const reply = await fetch(newThread(t, "ag-ui").api, { method: "POST", body });
    assert.equal(reply.status, 400);
    assert.match((await reply.json()).error, /another threadId/);
  });
});
