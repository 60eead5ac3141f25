import assert from "node:assert/strict";
import { readdirSync, rmSync } from "node:fs";
import { test } from "node:test";
import {
  ACP_AGENT,
  acceptedMessages,
  acp,
  gate,
  logged,
  ofType,
  output,
  PUBLISH,
  planRunner,
  Sandbox,
  sh,
  startProxy,
  startWorker,
  supervise,
  together,
  until,
  warnings,
} from "./support/index.js";

const worker = await startWorker();
const ASK = ["--permissions", "Ask"];

const send = (run, content, more) => run.say({ content, ...more });
const isWorking = (run) => logged(run, ({ type }) => type === "TOOL_CALL_START");

async function states(run) {
  const { messages } = await run.api.get(`/runs/${run.runId}/messages`);
  return messages.map(({ state }) => state).filter((state) => state !== "opening");
}

/** Every prompt that the agent has got, with `{sessionId, text}`. */
const prompts = (box, folder = ".") =>
  box.read(`${folder}/prompts.jsonl`).trim().split("\n").map(JSON.parse);

/** Messages that wait for the same turn are joined, so this parts them again. */
const heard = (box, folder) => prompts(box, folder).flatMap(({ text }) => text.split("\n\n"));

async function said(run) {
  const messages = await acceptedMessages(await run.chunks());
  const own = messages.filter(({ role }) => role === "assistant");
  return own.map(({ content }) => content ?? "").join("");
}

/** A new run. Its supervisor's stdin is closed, so that it does not wait for a piped prompt. */
async function start(...args) {
  const started = await supervise(...args);
  started.cli.child.stdin.end();
  return started;
}

/** A run whose agent works until the file `go` exists, with its requests going through a proxy. */
async function behindProxy(t, options, args = acp("wait go")) {
  const proxy = await startProxy(t, worker, options);
  const env = { RUNWARDEN_URL: proxy.url };
  const started = await start(t, worker, args, { env, body: options.body });
  await isWorking(started.run);
  return { ...started, proxy };
}

together("messages", () => {
  test("each arrives once and in order, across kill -9 of the coordinator", async (t) => {
    const own = await startWorker({}, t);
    const { box, cli, run } = await start(t, own, acp("wait go"));
    await isWorking(run);
    assert.deepEqual((await run.record()).agent.can, ["message", "interrupt", "secrets"]);
    const texts = ["one", 'twö "2"', "three", "four"];
    for (const [index, text] of texts.entries()) {
      await send(run, text);
      if (index % 2 === 1) continue;
      await own.kill();
      await own.restart();
    }
    box.write("go");
    await cli.exits(0);
    assert.deepEqual(heard(box), ["wait go", ...texts]);
    assert.deepEqual(await states(run), Array(4).fill("delivered"));
    assert.equal((await run.record()).status, "completed");
    assert.deepEqual(warnings(await run.chunks()), []);
  });

  test("those sent before the claim or during a stage follow the opening prompt", async (t) => {
    const box = new Sandbox(t);
    box.write("runwarden.toml", `setup = 'echo on > stage; ${gate("go")}'`);
    const run = await worker.createRun();
    await send(run, "before the claim");
    const cli = box.join(run, acp("first"));
    cli.child.stdin.end();
    await box.written("stage");
    await send(run, [{ type: "text", text: "during the stage" }], { interrupt: true });
    assert.deepEqual(await states(run), ["queued", "queued"]);
    box.write("go");
    await cli.exits(0);
    assert.deepEqual(heard(box), ["first", "before the claim", "during the stage"]);
    assert.deepEqual(await states(run), ["delivered", "delivered"]);
  });

  test("over plain HTTP, one that no ack has announced yet still gets its turn", async (t) => {
    const body = { timeouts: { heartbeat: "1h" } };
    const { box, cli, run } = await behindProxy(t, { webSockets: false, body });
    await send(run, "more");
    box.write("go");
    await cli.exits(0);
    assert.deepEqual(heard(box), ["wait go", "more"]);
    assert.deepEqual(await states(run), ["delivered"]);
  });

  test("the agent waits past its grace for one that cannot be fetched yet", async (t) => {
    const refusals = [];
    let isDown = false;
    const { box, cli, run } = await behindProxy(t, {
      body: { timeouts: { grace: "1s" } },
      // Once the WebSocket is open, the only other requests are the fetches.
      refuse: () => (isDown && refusals.push(Date.now()) ? { status: 502, body: "" } : undefined),
    });
    isDown = true;
    await send(run, "more");
    await until(() => refusals.length);
    box.write("go");
    await logged(run, ({ delta }) => delta?.includes("heard"));
    const pastLookAndGrace = Date.now() + 3500;
    await until(() => refusals.at(-1) > pastLookAndGrace);
    isDown = false;
    await cli.exits(0);
    assert.deepEqual(await states(run), ["delivered"]);
  });

  test("one of 3 MB arrives whole", async (t) => {
    const { box, cli, run } = await start(t, worker, ["--quiet", ...acp("wait go")]);
    await isWorking(run);
    const text = "é".repeat(1_500_000);
    await send(run, text, { interrupt: true });
    await cli.exits(0);
    assert.ok(heard(box)[1] === text);
  });

  test("an interrupt ends the turn and its call through the relay", async (t) => {
    const body = { tools: [PUBLISH] };
    const { box, cli, run } = await start(t, worker, acp("call publish\nwait never"), { body });
    await run.call("pending");
    await send(run, "do this instead", { interrupt: true });
    await cli.exits(0);
    assert.equal(heard(box)[1], "do this instead");
    assert.equal((await run.calls())[0].state, "failed");
    assert.equal((await run.record()).result, "heard: do this instead");
  });

  test("one that the agent never took is undelivered at the end", async (t) => {
    const { box, cli, run } = await start(t, worker, acp("wait go\nexit 3"));
    await isWorking(run);
    await send(run, "too late");
    box.write("go");
    await cli.exits(3);
    assert.deepEqual(await states(run), ["undelivered"]);
    assert.equal((await run.trySay({ content: "later still" })).body.code, "ended");
  });

  test("a plain command takes none", async (t) => {
    const box = new Sandbox(t);
    const run = await worker.createRun();
    await send(run, "before the claim");
    box.join(run, sh(gate("go")));
    assert.deepEqual((await run.until(({ agent }) => agent.can)).agent.can, ["secrets"]);
    const { status, body } = await run.trySay({ content: "hello" });
    assert.deepEqual([status, body.code], [409, "not_supported"]);
    assert.deepEqual(await states(run), ["undelivered"]);
  });

  test("under serve they reach a resumed conversation, or the one that replaces it", async (t) => {
    const box = new Sandbox(t);
    const runner = await planRunner();
    const agent = `run = '${ACP_AGENT.join(" ")}'\nformat = "ACP"\npermissions = "Deny"`;
    const hold = gate('"$RUNWARDEN_CONFIG_DIR/go"');
    box.write("runner.toml", `setup = '${hold}'\n[agent]\n${agent}`);
    await box.serve(runner, "runner.toml", ["--permissions", "ALLOW"]);
    const own = await startWorker({ vars: runner.vars }, t);
    const turn = async (content) => {
      rmSync(box.path("go"), { force: true });
      const messages = [{ id: content, role: "user", content }];
      const run = await own.createRun({ threadId: "t", messages });
      await send(run, `after ${content}`);
      box.write("go");
      assert.equal((await run.ended()).status, "completed");
      assert.deepEqual(await states(run), ["delivered"]);
      return run;
    };
    const allowed = ofType(await (await turn("ask one")).chunks(), "TOOL_CALL_RESULT");
    assert.equal(allowed[0].content, "allow");
    assert.deepEqual(warnings(await (await turn("two")).chunks()), []);
    const folder = `runner/threads/${readdirSync(box.path("runner/threads"))[0]}`;
    const conversations = () => new Set(prompts(box, folder).map(({ sessionId }) => sessionId));
    assert.equal(conversations().size, 1);
    rmSync(box.path(`${folder}/${[...conversations()][0]}.session`));
    assert.deepEqual(warnings(await (await turn("three")).chunks()), ["conversation.lost"]);
    assert.equal(conversations().size, 2);
    const expected = ["ask one", "two", "three"].flatMap((text) => [text, `after ${text}`]);
    assert.deepEqual(heard(box, folder), expected);
  });
});

together("permissions", () => {
  test("a prompt is one call, which survives kill -9 of the coordinator", async (t) => {
    const own = await startWorker({}, t);
    const { cli, run } = await start(t, own, [...ASK, ...acp("ask make\nask rm -rf x")]);
    const first = await run.call("approval");
    assert.deepEqual([first.origin, first.args.command], ["agent", "make"]);
    await own.kill();
    await own.restart();
    await run.answer(first.callId, { approve: true });
    await run.answer((await run.call("approval")).callId, { approve: false, reason: "no" });
    await cli.exits(0);
    assert.match(await said(run), /^allow\nreject\n/);
    assert.equal((await run.calls()).length, 2);
  });

  test("a prompt is answered over plain HTTP", async (t) => {
    const options = { webSockets: false, body: { timeouts: { heartbeat: "6s" } } };
    const { cli, run } = await behindProxy(t, options, [...ASK, ...acp("ask make")]);
    await run.answer((await run.call("approval")).callId, { approve: true });
    await cli.exits(0);
    assert.match(await said(run), /^allow\n/);
  });

  test("an interrupt cancels a prompt, and is not taken for a refusal", async (t) => {
    const { box, cli, run } = await start(t, worker, [...ASK, ...acp("ask make")]);
    await run.call("approval");
    await send(run, "leave it", { interrupt: true });
    await cli.exits(0);
    assert.match(await said(run), /^cancelled\n/);
    assert.deepEqual(heard(box), ["ask make", "leave it"]);
    assert.deepEqual(warnings(await run.chunks()), []);
  });

  test("a signal withdraws a prompt while the agent is still being stopped", async (t) => {
    const stubborn = sh(`trap '' TERM; ${ACP_AGENT.join(" ")}; ${gate("go")}`);
    const args = [...ASK, "--format", "acp", "--prompt", "ask make", ...stubborn];
    const { box, cli, run } = await start(t, worker, args);
    await run.call("approval");
    cli.child.kill();
    await run.call("failed");
    assert.equal((await run.record()).status, "running");
    box.write("go");
    await cli.ended;
    assert.equal((await run.record()).error.code, "interrupted");
  });

  for (const [args, answer, expected] of [
    [[], "reject", ["permission.denied"]],
    [["--permissions", "allow"], "allow", []],
  ]) {
    test(`with [${args}] the answer is ${answer}, and nobody is asked`, async (t) => {
      const { cli, run } = await start(t, worker, [...args, ...acp("ask make")]);
      await cli.exits(0);
      assert.ok((await said(run)).startsWith(answer));
      assert.deepEqual(warnings(await run.chunks()), expected);
      assert.deepEqual(await run.calls(), []);
    });
  }

  test("where they cannot apply, one clear line says so, and the run is not claimed", async (t) => {
    const box = new Sandbox(t);
    const run = await worker.createRun();
    await box.join(run, [...ASK, ...sh("true")]).refuses(/permissions.*--agent/);
    const oneWay = ["--agent", "claude", "--", "--no-such-flag"];
    await box.join(run, [...ASK, ...oneWay]).refuses(/--no-such-flag/);
    box.write("plain.toml", "[agent]\nrun = 'true'\npermissions = 'allow'");
    await box.join(run, ["--config", "plain.toml"]).refuses(/permissions/);
    await box.start(["serve", "--config", "plain.toml"]).refuses(/permissions/);
    assert.equal((await run.record()).agent.can, undefined);
  });
});

together("an agent that breaks the protocol", () => {
  const fake = (script) => ["--format", "acp", "--prompt", "hello", ...sh(script)];

  test("garbage is kept as output, and an unknown request is refused", async (t) => {
    const { cli, run } = await start(t, worker, acp('print {"jsonrpc":\nrequest fs/format'));
    await cli.exits(0);
    assert.deepEqual(output(await run.chunks()), ['{"jsonrpc":']);
    assert.match(await said(run), /^-32601\n/);
  });

  test("an exit without an answer to initialize fails the run with its last words", async (t) => {
    const { cli, run } = await start(t, worker, fake("echo no such flag >&2; exit 2"));
    await cli.exits(2);
    const { error } = await run.record();
    assert.equal(error.code, "agent_exited");
    assert.match(error.message, /no such flag/);
  });

  test("silence after initialize holds up neither a message nor a cancel", async (t) => {
    const { box, cli, run } = await start(t, worker, fake("head -1 > first; sleep 600"));
    assert.equal(JSON.parse(await box.written("first")).method, "initialize");
    await send(run, "anyone there?", { interrupt: true });
    await run.cancel();
    await cli.exits(143);
    assert.deepEqual(await states(run), ["undelivered"]);
  });

  test("a closed stdin fails the run", async (t) => {
    const reply = JSON.stringify({ jsonrpc: "2.0", id: 1, result: { protocolVersion: 1 } });
    const agent = fake(`read line; exec <&-; echo '${reply}'; sleep 600`);
    const { cli, run } = await start(t, worker, agent, { body: { timeouts: { grace: "1s" } } });
    await cli.exits(1);
    assert.match((await run.record()).error.message, /closed its stdin/);
  });

  test("an agent that does not read its stdin blocks nothing", async (t) => {
    // `head` passes on the handshake, and then nothing reads the prompt, which overfills the pipe.
    const deaf = `{ for n in 1 2; do head -1; done; sleep 600; } | ${ACP_AGENT.join(" ")}`;
    const messages = [{ id: "m", role: "user", content: "x".repeat(500_000) }];
    const args = ["--format", "acp", ...sh(deaf)];
    const { cli, run } = await start(t, worker, args, { body: { messages } });
    await logged(run, ({ name }) => name === "agent.conversation");
    await send(run, "y".repeat(500_000), { interrupt: true });
    await run.cancel();
    await cli.exits(143);
    assert.deepEqual(await states(run), ["undelivered"]);
  });
});
