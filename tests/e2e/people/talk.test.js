// The tests play the agent over HTTP.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, test } from "node:test";
import { GATEWAY_REFUSALS, startProxy } from "../cli/support/proxy.js";
import { check, Receiver, until, Worker } from "../support/index.ts";
import { FINISHED, say, start } from "./support.js";

const worker = await Worker.start();
after(() => worker.stop());

const INSTANCE = { "runwarden-instance": "agent" };
const PROMPT = { messages: [{ id: "p", role: "user", content: "Fix the build" }] };
const QUESTION = {
  type: "question",
  args: {
    questions: [
      {
        question: "Which \x1b[2Jport?",
        options: [{ label: "80", description: "Plain" }, { label: "443" }],
      },
    ],
  },
};
const PERMISSION = { type: "permission", name: "Bash", args: { command: "rm -r build" } };

const post = (run, route, body, headers) =>
  check(run.agent(route, { body, headers: { ...INSTANCE, ...headers } }));
const claim = (run, can) => post(run, "heartbeat", undefined, { "runwarden-can": can });
const take = (run, { messageId }) =>
  post(run, "events", { type: "CUSTOM", name: "agent.receipt", value: { messageId } });
const ask = async (run, body) =>
  (await post(run, "calls", body, { "idempotency-key": randomUUID() })).call;
const messages = async (run) => (await worker.get(`${run.path}/messages`)).messages;
const queued = (run) =>
  until(async () => (await messages(run)).find(({ state }) => state === "queued"));

async function liveRun(body, can = "message, interrupt") {
  const run = await worker.createRun(body);
  await claim(run, can);
  return run;
}

function begin(t, args, env) {
  const process = start(worker, args, { env });
  t.after(() => process.child.kill());
  return process;
}

async function ok(...args) {
  const { code, stdout, stderr } = await start(worker, args).done;
  assert.equal(code, 0, stderr);
  return stdout;
}

async function refused(args, pattern, env) {
  const { code, stdout, stderr } = await start(worker, args, { env }).done;
  assert.deepEqual([code, stdout], [125, ""]);
  assert.match(stderr, /^runwarden: .*\n$/);
  assert.match(stderr, pattern);
}

test("say sends its text as it is, and exits 0 at the receipt", async (t) => {
  const run = await liveRun();
  for (const [args, content, interrupt] of [
    [["  two\nlines é $(x)"], "  two\nlines é $(x)", undefined],
    [["--force is wrong", "--interrupt"], "--force is wrong", true],
    [["--interrupt", "- a list"], "- a list", true],
    [["--", "--interrupt"], "--interrupt", undefined],
  ]) {
    const process = begin(t, ["say", `${worker.url}/#/runs/${run.runId}`, ...args]);
    const message = await queued(run);
    assert.deepEqual([message.content, message.interrupt], [content, interrupt]);
    await take(run, message);
    const { code, stdout } = await process.done;
    assert.deepEqual([code, stdout], [0, `Delivered (${message.messageId})\n`]);
  }
});

test("say waits for its own receipt, through a restart and a gateway's refusals", async (t) => {
  const proxy = await startProxy(t, worker);
  const run = await liveRun();
  const other = await run.say({ content: "another" });
  const process = begin(t, ["say", run.runId, "hello", "--json"], { RUNWARDEN_URL: proxy.url });
  await process.says(/queued; waiting/);
  await take(run, other);
  await worker.kill();
  await process.says(/retrying/);
  await worker.restart();
  await proxy.failWith(GATEWAY_REFUSALS, /stream/);
  const { messageId } = await queued(run);
  await take(run, { messageId });
  const { code, stdout } = await process.done;
  assert.deepEqual([code, JSON.parse(stdout)], [0, { messageId, state: "delivered" }]);
  assert.equal((await messages(run)).length, 2);
});

test("say sends one message although the first reply is lost", async (t) => {
  const run = await liveRun();
  const keys = [];
  const gateway = await Receiver.start(async ({ method, path, headers, text }, response) => {
    const key = headers["idempotency-key"];
    const options = key ? { body: text, headers: { "idempotency-key": key } } : {};
    const reply = await worker.request(method, path, options);
    if (key && keys.push(key) === 1) {
      await take(run, reply.body);
      return response.destroy();
    }
    response.writeHead(reply.status).end(reply.text);
  });
  t.after(() => gateway.stop());
  const { code, stderr } = await begin(t, ["say", run.runId, "once"], {
    RUNWARDEN_URL: gateway.url,
  }).done;
  assert.equal(code, 0, stderr);
  assert.deepEqual(keys, [keys[0], keys[0]]);
  assert.equal((await messages(run)).length, 1);
});

test("say exits 1 and says why when its message is undelivered", async (t) => {
  for (const [end, why] of [
    [(run) => run.cancel({ force: true }), /undelivered: the run ended \(aborted\)/],
    [(run) => claim(run, ""), /undelivered: the agent that claimed the run cannot take it/],
  ]) {
    const run = await worker.createRun();
    const process = begin(t, ["say", run.runId, "hello"]);
    await queued(run);
    await end(run);
    const { code, stdout, stderr } = await process.done;
    assert.deepEqual([code, stdout], [1, ""]);
    assert.match(stderr, why);
  }
});

test("say reports a refusal", async () => {
  await refused(["say", (await liveRun({}, "")).runId, "hi"], /refused.*409 not_supported/);
  const run = await liveRun({}, "message");
  await refused(["say", run.runId, "hi", "--interrupt"], /refused.*409 not_supported/);
  await refused(["say", run.runId, "hi"], /RUNWARDEN_API_KEY/, { RUNWARDEN_API_KEY: "wrong" });
  await refused(["say", run.runId, "hi"], /RUNWARDEN_API_KEY/, {
    RUNWARDEN_API_KEY: run.viewerToken,
  });
  assert.equal((await start(worker, ["say", run.runId, " "]).done).code, 2);
  for (let count = 0; count < 100; count++) await run.say({ content: `number ${count}` });
  await refused(["say", run.runId, "hi"], /refused.*429 queue_full/);
  assert.match(await ok("show", run.runId), /80 more.*\n.*number 80\n/);
  await run.cancel({ force: true });
  await refused(["say", run.runId, "hi"], /refused.*409 ended/);
});

test("Ctrl-C leaves the message queued, and says so", async (t) => {
  const run = await liveRun();
  const process = begin(t, ["say", run.runId, "hello"]);
  await process.says(/waiting for the agent/);
  process.child.kill("SIGINT");
  const { code, stderr } = await process.done;
  assert.equal(code, 130);
  assert.match(stderr, RegExp(`${(await queued(run)).messageId} stays queued`));
});

test("answer finds the only question, or takes its id", async () => {
  const run = await liveRun();
  await refused(["answer", run.runId, "80"], /no call of this run awaits an answer/);
  const first = await ask(run, QUESTION);
  await refused(["approve", run.runId], /needs `runwarden answer`/);
  await refused(["answer", run.runId, first.callId], /the answer goes after it/);
  const second = await ask(run, QUESTION);
  await refused(["answer", run.runId, "80"], /several calls await an answer/);
  const named = await ok("answer", run.runId, `"${second.callId}",`, "--port=443", "--json");
  assert.equal(JSON.parse(named).result, "--port=443");
  assert.equal(await ok("answer", run.runId, "-1"), `Answered question (${first.callId})\n`);
  assert.deepEqual(
    (await run.calls("done")).map(({ result }) => result),
    ["-1", "--port=443"],
  );
});

test("approve and deny answer the agent's own prompts", async () => {
  const run = await liveRun();
  await ask(run, PERMISSION);
  await refused(["answer", run.runId, "yes"], /needs `runwarden approve` or `deny`/);
  assert.match(await ok("approve", run.runId), /^Approved Bash/);
  await ask(run, PERMISSION);
  assert.match(await ok("deny", run.runId, "--reason", "keep it"), /^Denied Bash/);
  const [approved, denied] = await run.calls();
  assert.deepEqual([approved.state, denied.state], ["done", "failed"]);
  assert.match(denied.error, /keep it/);
});

test("show and tail give the prompt, the messages and how to answer", async (t) => {
  const run = await liveRun(PROMPT);
  const image = { type: "image", source: { type: "url", value: "https://e.test/cat.png" } };
  await take(run, await run.say({ content: "Use \x1b[2Jmake", interrupt: true }));
  await run.say({ content: [{ type: "text", text: "See" }, image] });
  const permission = (await ask(run, PERMISSION)).callId;
  const question = (await ask(run, QUESTION)).callId;

  const shown = (await ok("show", run.runId)).replace(/ {2,}/g, " ").replace(/ for \w+/g, "");
  assert.match(shown, /^can message, interrupt$/m);
  assert.deepEqual(shown.slice(shown.indexOf("\nprompt")).trim().split("\n"), [
    "prompt Fix the build",
    "message delivered, from the app: Use ␛[2Jmake",
    "message queued, from the app: See [image]",
    `call ${permission}: Bash awaiting approval, with {"command":"rm -r build"}`,
    " fails in 23h 59m",
    ` approve runwarden approve ${run.runId} ${permission}`,
    ` deny runwarden deny ${run.runId} ${permission}`,
    `call ${question}: question awaiting an answer`,
    " question Which ␛[2Jport?",
    " option 80: Plain",
    " option 443",
    " fails in 23h 59m",
    ` answer runwarden answer ${run.runId} ${question} TEXT`,
  ]);

  const process = begin(t, ["tail", run.runId, "--no-late"]);
  await process.says(/ TEXT\n/);
  await run.answer(permission, { approve: true });
  await run.answer(question, { result: "80" });
  await post(run, "events", FINISHED);
  assert.deepEqual((await process.done).stdout.trim().split("\n"), [
    "» prompt: Fix the build",
    "» queued, from the app, interrupting: Use ␛[2Jmake",
    "» delivered: Use ␛[2Jmake",
    "» queued, from the app: See",
    "  [image]",
    `· call Bash (${permission}): approval`,
    '  with: {"command":"rm -r build"}',
    `  approve: runwarden approve ${run.runId} ${permission}`,
    `  deny: runwarden deny ${run.runId} ${permission}`,
    `· call question (${question}): pending`,
    "  question: Which ␛[2Jport?",
    "  option: 80: Plain",
    "  option: 443",
    `  answer: runwarden answer ${run.runId} ${question} TEXT`,
    `· call Bash (${permission}): done`,
    `· call question (${question}): done`,
    "» undelivered: See [image]",
    "✓ finished",
  ]);
  assert.doesNotMatch(await ok("tail", run.runId, "--no-late"), /runwarden/);
});

test("a viewer is shown the prompt only if it is shared", async () => {
  for (const shareMessages of [false, true]) {
    const run = await worker.createRun({ ...PROMPT, shareMessages });
    await run.exit();
    for (const command of ["show", "tail"]) {
      const env = { RUNWARDEN_API_KEY: run.viewerToken };
      const { code, stdout } = await start(worker, [command, run.runId], { env }).done;
      assert.deepEqual([code, stdout.includes("Fix the build")], [0, shareMessages]);
    }
  }
});

test("a coordinator without the messages route fails only say", async (t) => {
  const missing = { status: 404, body: { error: "no such route", code: "not_found" } };
  const refuse = () => proxy.seen.at(-1).includes("/messages") && missing;
  const proxy = await startProxy(t, worker, { refuse });
  const env = { RUNWARDEN_URL: proxy.url };
  const run = await worker.createRun(PROMPT);
  await run.append(say("working\n"));
  await refused(["say", run.runId, "hi"], /too old/, env);
  await run.exit();
  assert.equal((await begin(t, ["show", run.runId], env).done).code, 0);
  assert.equal((await begin(t, ["tail", run.runId], env).done).stdout, "working\n✓ finished\n");
});
