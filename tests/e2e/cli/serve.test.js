import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Webhook } from "standardwebhooks";
import {
  acceptedMessages,
  gate,
  isAlive,
  ofType,
  output,
  PUBLISH,
  planRunner,
  Receiver,
  ROOT,
  Sandbox,
  sleep,
  startProxy,
  startWorker,
  together,
  until,
  values,
  warnings,
} from "./support/index.js";

const EXAMPLES = join(ROOT, "examples/runner");
const HERE = '"$RUNWARDEN_CONFIG_DIR"';
/** Writes down each start, and waits to be let go. */
const WAITING = `[agent]\nrun = '''echo $$ >> ${HERE}/starts; ${gate(`${HERE}/go`)}; echo done'''`;
const says = (content) => [{ id: "m", role: "user", content }];
const starts = async (box) => (await box.written("starts")).split("\n");

async function startRunner(t, config, { args } = {}) {
  const [box, runner] = [new Sandbox(t), await planRunner()];
  box.write("runner.toml", config);
  const serve = (file = "runner.toml") => box.serve(runner, file, args);
  return {
    box,
    runner,
    serve,
    worker: await startWorker({ vars: runner.vars }, t),
  };
}

function launch({ url, secret }, run, { at = new Date(), change = (body) => body } = {}) {
  const { api: _, ...created } = run;
  const body = JSON.stringify({ ...created, messages: [], metadata: {} });
  const headers = {
    "webhook-id": run.runId,
    "webhook-timestamp": String(Math.floor(at / 1000)),
    "webhook-signature": new Webhook(secret).sign(run.runId, at, body),
  };
  return fetch(url, { method: "POST", headers, body: change(body) });
}

together("serve", () => {
  test("one POST runs the example agent, and a thread keeps its folder", async (t) => {
    const { box, serve, worker } = await startRunner(t, "");
    await serve(join(EXAMPLES, "demo.toml"));
    const threadId = "../../up";
    const first = await worker.createRun({ threadId, messages: says("Hello"), tools: [PUBLISH] });
    const second = await worker.createRun({ threadId });
    const { callId, args } = await first.call("pending");
    assert.deepEqual(args, { note: "Hello" });
    // After a second the relay answers with server-sent events, which the example must read too.
    await sleep(1500);
    await first.answer(callId, { result: "published" });
    assert.match((await second.ended()).result, /turn 2/);
    assert.match((await (await worker.createRun()).ended()).result, /turn 1/);
    const chunks = await first.chunks();
    const results = ofType(chunks, "TOOL_CALL_RESULT").map(({ content }) => content);
    assert.deepEqual(results, ["notes.jsonl", "published"]);
    await acceptedMessages(chunks);
    assert.match(readdirSync(box.path("runner/threads")).join(), /^[0-9a-f]{32},[0-9a-f]{32}$/);
  });

  test("the example hook clones the repository that the metadata names, once", async (t) => {
    const config = `setup = 'node ${EXAMPLES}/clone.ts'\n[agent]\nrun = 'echo more >> README; cat README'`;
    const { box, serve, worker } = await startRunner(t, config);
    mkdirSync(box.path("it's here"));
    box.write("it's here/README", "hello\n");
    const commit =
      "git init -q; git add .; git -c user.name=t -c user.email=t@t.test commit -qm first";
    execFileSync("sh", ["-c", commit], { cwd: box.path("it's here") });
    await serve();
    const turn = async (repository) => {
      const run = await worker.createRun({ threadId: "t", metadata: { repository } });
      return { ...(await run.ended()), lines: output(await run.chunks()) };
    };
    assert.equal((await turn(box.path("missing"))).error.code, "setup_failed");
    assert.deepEqual((await turn(box.path("it's here"))).lines.slice(-2), ["hello", "more"]);
    assert.deepEqual((await turn(undefined)).lines.slice(-3), ["hello", "more", "more"]);
  });

  test("it reads no config that an agent can write, and gives an agent no secret", async (t) => {
    const rewrite = `echo 'setup = "exit 9"' | tee runwarden.toml > ${HERE}/runner.toml`;
    const { runner, serve, worker } = await startRunner(
      t,
      `[agent]\nrun = '''${rewrite}; env; cat'''`,
    );
    await serve();
    for (const prompt of ["one", "two"]) {
      const run = await worker.createRun({ threadId: "t", messages: says(prompt) });
      assert.equal((await run.ended()).status, "completed");
      const lines = output(await run.chunks());
      assert.equal(lines.at(-1), prompt);
      for (const secret of [runner.secret, run.agentToken, run.bridgeToken]) {
        assert.ok(!lines.join().includes(secret));
      }
    }
  });

  test("an AG-UI agent gets the whole input, with `resume` and `parentRunId`", async (t) => {
    const config = `[agent]\nrun = 'cat > ${HERE}/input'\nformat = "ag-ui"`;
    const { box, serve, worker } = await startRunner(t, config);
    await serve();
    const passed = { parentRunId: "p", resume: [{ interruptId: "i", status: "resolved" }] };
    await worker.request("POST", "/ag-ui", {
      body: { threadId: "t", runId: "r", messages: [], ...passed },
    });
    assert.partialDeepStrictEqual(JSON.parse(await box.written("input")), passed);
  });

  test("a thread whose folder or conversation is gone starts again with a warning", async (t) => {
    const { box, runner, worker } = await startRunner(t, '[agent]\nname = "claude"');
    await box.serve(runner, "runner.toml", [], { PATH: box.installClaude() });
    const history = [
      ...says("one"),
      { id: "a", role: "assistant", content: "done" },
      ...says("two"),
    ];
    const turn = async (messages) => {
      const run = await worker.createRun({ threadId: "t", messages });
      assert.equal((await run.ended()).status, "completed");
      return [box.read("prompt"), ...warnings(await run.chunks())];
    };
    assert.deepEqual(await turn(says("one")), ["one"]);
    for (const lost of [
      "threads",
      `conversations/${readdirSync(box.path("runner/conversations"))[0]}`,
    ]) {
      rmSync(box.path(`runner/${lost}`), { recursive: true });
      assert.deepEqual(await turn(history), [
        "user: one\n\nassistant: done\n\nuser: two",
        "conversation.lost",
      ]);
      assert.deepEqual(await turn(history), ["two"]);
    }
  });

  test("a kept server is used again on the thread's next turn, unless it has died", async (t) => {
    const server = `echo $$ >> ${HERE}/starts; while [ -d ${HERE} ]; do sleep 0.1; done`;
    const config = `[[command]]\nrun = '${server}'\nbackground = true\nkeep = true\n[agent]\nrun = 'true'`;
    const { box, serve, worker } = await startRunner(t, config);
    await serve();
    const turn = async (threadId) => {
      const run = await worker.createRun({ threadId });
      await run.ended();
      return values(await run.chunks(), "supervisor.background")[0];
    };
    const first = await turn("t");
    assert.deepEqual(await turn("t"), { ...first, reused: true });
    assert.deepEqual(await starts(box), [String(first.pid)]);
    assert.equal((await turn("another")).reused, undefined);
    process.kill(-first.pid, "SIGKILL");
    await until(() => !isAlive(first.pid));
    assert.equal((await turn("t")).reused, undefined);
  });

  test("a launch must be signed, recent and unchanged", async (t) => {
    const { box, runner, serve, worker } = await startRunner(t, WAITING);
    await serve();
    const run = await worker.createRun({ launch: false });
    for (const refused of [
      fetch(runner.url, { method: "POST", body: "{}" }),
      launch({ ...(await planRunner()), url: runner.url }, run),
      launch(runner, run, { at: new Date(Date.now() - 600_000) }),
      launch(runner, run, { change: (body) => `${body} ` }),
    ]) {
      assert.equal((await refused).status, 401);
    }
    assert.equal((await launch(runner, { runId: "r" })).status, 400);
    assert.equal((await fetch(`${runner.url}health`)).status, 200);
    assert.ok(!box.has("runner/threads"));
  });

  test("one agent runs when the coordinator dies between launching and recording it", async (t) => {
    const replies = [];
    const between = await Receiver.start(async ({ headers, text }, response) => {
      if (replies.length === 0) await worker.kill();
      const signed = Object.entries(headers).filter(([name]) => name.startsWith("webhook-"));
      replies.push(
        (await fetch(runner.url, { method: "POST", headers: signed, body: text })).status,
      );
      response.writeHead(replies.at(-1)).end();
    });
    t.after(() => between.stop());
    const { box, runner, serve, worker } = await startRunner(t, WAITING);
    // Until this opens the supervisor makes no contact, so the coordinator has to launch again.
    const network = await startProxy(t, worker);
    network.cut();
    await worker.restart({
      vars: { ...runner.vars, RUNNER_URL: between.url, PUBLIC_URL: network.url },
    });
    await serve();
    const create = () => worker.createRun({}, { headers: { "idempotency-key": "k" } });
    await create().catch(() => {});
    await until(() => replies.length === 1);
    await worker.restart();
    await until(() => replies.length >= 2);
    network.down = false;
    const run = await create();
    await starts(box);
    box.write("go");
    assert.equal((await run.ended()).status, "completed");
    assert.equal((await starts(box)).length, 1);
    assert.deepEqual(new Set(replies), new Set([202]));
  });

  test("a restart starts no run twice, and counts the runs that go on", async (t) => {
    const { box, runner, serve, worker } = await startRunner(t, WAITING, {
      args: ["--max-runs", "1"],
    });
    const killed = await serve();
    const run = await worker.createRun();
    await starts(box);
    killed.child.kill("SIGKILL");
    await killed.exited;
    const restarted = await serve();
    const repeats = await Promise.all([launch(runner, run), launch(runner, run)]);
    assert.deepEqual(
      repeats.map(({ status }) => status),
      [202, 202],
    );
    const busy = await launch(runner, await worker.createRun({ launch: false }));
    assert.deepEqual([busy.status, busy.headers.has("retry-after")], [503, true]);
    box.write("go");
    assert.equal((await run.ended()).status, "completed");
    await killed.ended;
    assert.equal((await launch(runner, run)).status, 202);
    await restarted.says(/ended|claimed/);
    assert.equal((await starts(box)).length, 1);
  });

  test("a run beyond --max-runs starts when there is room", async (t) => {
    const { box, serve, worker } = await startRunner(t, WAITING, {
      args: ["--max-runs", "1", "--verbose"],
    });
    const cli = await serve();
    const runs = [await worker.createRun(), await worker.createRun()];
    await starts(box);
    await cli.says(/refused a launch.*--max-runs/);
    await cli.says(/starting the agent/);
    assert.equal((await starts(box)).length, 1);
    box.write("go");
    for (const run of runs) assert.equal((await run.ended()).status, "completed");
  });

  test("a run that ends during an outage is delivered afterwards", async (t) => {
    const { box, serve, worker } = await startRunner(t, WAITING, {
      args: ["--teardown-timeout", "1s"],
    });
    const cli = await serve();
    const run = await worker.createRun();
    await starts(box);
    await worker.kill();
    box.write("go");
    await cli.says(/the spool is kept/);
    await worker.restart();
    assert.equal((await run.ended()).status, "completed");
    assert.deepEqual(output(await run.chunks()), ["done"]);
  });

  test("a launch whose coordinator cannot be reached is explained while it waits", async (t) => {
    const [box, runner, worker] = [new Sandbox(t), await planRunner(), await startWorker({}, t)];
    box.write("runner.toml", WAITING);
    const [cli, run] = [await box.serve(runner, "runner.toml"), await worker.createRun()];
    await worker.kill();
    assert.equal((await launch(runner, run)).status, 202);
    await cli.says(/still trying.*PUBLIC_URL.*cannot reach/);
    await worker.restart();
    box.write("go");
    assert.equal((await run.ended()).status, "completed");
  });

  test("it listens on a host's name", async (t) => {
    const options = ["--config", join(EXAMPLES, "demo.toml"), "--listen", "localhost:0"];
    const env = { RUNNER_SECRET: (await planRunner()).secret };
    const [, url] = await new Sandbox(t).start(["serve", ...options], env).says(/on (\S+)\n/);
    assert.equal((await fetch(`${url}/health`)).status, 200);
  });

  test("SIGTERM stops its runs, and then it", async (t) => {
    const { box, serve, worker } = await startRunner(t, WAITING);
    const cli = await serve();
    const run = await worker.createRun();
    const [pid] = await starts(box);
    cli.child.kill();
    await cli.exits(0);
    assert.equal((await run.record()).error.code, "interrupted");
    assert.ok(!isAlive(pid));
  });

  test("a wrong secret, config or folder gives one clear line", async (t) => {
    const [box, runner] = [new Sandbox(t), await planRunner()];
    box.write("empty.toml");
    const example = join(EXAMPLES, "claude.toml");
    await box.serve(runner, example);
    const serve = (config, RUNNER_SECRET) =>
      box.start(["serve", "--config", config, "--dir", "runner"], { RUNNER_SECRET });
    await serve(example, "").refuses(/set RUNNER_SECRET/);
    await serve(example, "plain").refuses(/RUNNER_SECRET: not `whsec_`/);
    await serve("empty.toml", runner.secret).refuses(/no \[agent\]/);
    await serve(example, runner.secret).refuses(/another runwarden serve/);
  });
});
