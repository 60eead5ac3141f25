import assert from "node:assert/strict";
import { readdirSync, statSync } from "node:fs";
import { test } from "node:test";
import {
  acceptedMessages,
  freePort,
  gate,
  logged,
  output,
  PUBLISH,
  Receiver,
  Sandbox,
  sh,
  startWorker,
  supervise,
  together,
  values,
  warnings,
} from "./support/index.js";

const worker = await startWorker();

together("starting a run", () => {
  test("a command becomes a completed run whose log is valid AG-UI", async (t) => {
    const box = new Sandbox(t);
    const { cli, run } = await box.create(worker, sh("echo hello; echo '\x1b]0;x\x07oops' >&2"));
    await cli.exits(0);
    const [record, chunks] = [await run.record(), await run.chunks()];
    assert.deepEqual([record.status, record.agent.exit.code], ["completed", 0]);
    assert.deepEqual(chunks[1], { type: "STEP_STARTED", stepName: "sh" });
    assert.deepEqual(
      new Set(values(chunks, "agent.output")),
      new Set([
        { stream: "stdout", text: "hello" },
        { stream: "stderr", text: "\x1b]0;x\x07oops" },
      ]),
    );
    await acceptedMessages(chunks);
    assert.match(cli.stdout, /^▸ sh\n.*hello\n.*✓ finished\n$/s);
    assert.match(cli.stdout, /␛\]0;x␇oops/);
    assert.deepEqual(readdirSync(box.path(".local/state/runwarden/spool")), []);
  });

  test("options describe the new run, and the prompt arrives on stdin", async (t) => {
    const box = new Sandbox(t);
    box.write("tools.json", JSON.stringify([PUBLISH]));
    const options = ["--thread", "a/b é", "--metadata", '{"n":1}', "--tools", "tools.json"];
    options.push("--timeout", "Stall=20m", "--timeout", "HOSTTOOL=1m", "--format", "Lines");
    options.push("--if-busy", "Queue", "--on-stall", "WARN", "--prompt", "--$(not run)");
    const { cli, run } = await box.create(worker, [...options, "--", "cat"]);
    await cli.exits(0);
    const { threadId, metadata, timeouts, onStall } = await run.record();
    assert.deepEqual(
      [threadId, metadata, timeouts.stall, onStall],
      ["a/b é", { n: 1 }, "20m", "warn"],
    );
    assert.deepEqual(output(await run.chunks()), ["--$(not run)"]);
  });

  test("without a prompt the command reads the supervisor's stdin", async (t) => {
    const { cli, run } = await supervise(t, worker, ["--", "cat"]);
    cli.child.stdin.end("piped\n");
    await cli.exits(0);
    assert.deepEqual(output(await run.chunks()), ["piped"]);
  });

  test("an agent CLI gets the prompt that is piped in, and is warned of images", async (t) => {
    const box = new Sandbox(t);
    const PATH = box.installClaude();
    const image = { type: "image", source: { type: "url", value: "cat.png" } };
    const messages = [{ id: "m", role: "user", content: [{ type: "text", text: "See" }, image] }];
    const heard = async (cli, piped) => {
      if (piped !== undefined) cli.child.stdin.end(piped);
      await cli.exits(0);
      return box.read("prompt");
    };
    const access = { PATH, RUNWARDEN_URL: worker.url, RUNWARDEN_API_KEY: worker.key };
    const create = (...args) => box.start(["run", "--agent", "Claude", ...args], access);
    assert.equal(await heard(create(), "Fix it\n"), "Fix it");
    assert.equal(await heard(create("--prompt", "Explain"), "a log\n"), "Explain\n\na log");
    assert.equal(await heard(create("--prompt", "Stdin stays open")), "Stdin stays open");
    const run = await worker.createRun({ messages });
    assert.equal(await heard(box.join(run, ["--agent", "claude"], { PATH }), ""), "See");
    assert.deepEqual(warnings(await run.chunks()), ["prompt.parts_dropped"]);
  });

  test("children get the relay and none of the supervisor's credentials", async (t) => {
    const env = { RUNWARDEN_API_KEY: worker.key, RUNNER_SECRET: "whsec_c2VjcmV0" };
    const agent = sh("env; cat .local/state/runwarden/spool/*/spool.json");
    const { cli, run } = await supervise(t, worker, agent, { env, config: "setup = 'env'" });
    await cli.exits(0);
    const text = output(await run.chunks()).join("\n");
    assert.match(text, /^RUNWARDEN_MCP_URL=http:\/\/127\.0\.0\.1:\d+\/mcp$/m);
    assert.match(text, /^RUNWARDEN_MCP_TOKEN=\[masked\]$/m);
    assert.match(text, /"version": 1/);
    assert.doesNotMatch(text, /^RUNWARDEN_(URL|RUN_ID)=/m);
    for (const secret of [run.agentToken, run.bridgeToken, ...Object.values(env)]) {
      assert.ok(!text.includes(secret));
    }
  });

  test("the supervisor is not dumpable", async (t) => {
    const [box, run] = [new Sandbox(t), await worker.createRun()];
    // The kernel gives such a process's files to root, which shows only if it is another's.
    const group = process.getgid() === 0 ? ["setpriv", "--regid=65534", "--clear-groups"] : [];
    const cli = box.join(run, sh(`echo $$ > pid; ${gate("go")}`), {}, group);
    const agent = await box.written("pid");
    assert.equal(statSync(`/proc/${cli.child.pid}/environ`).gid, 0);
    assert.notEqual(statSync(`/proc/${agent}/environ`).gid, 0);
  });

  test("nothing starts until the run has left the queue", async (t) => {
    const first = await worker.createRun();
    const options = { body: { threadId: first.threadId }, config: "setup = 'touch started'" };
    const { box, cli, run } = await supervise(t, worker, sh("true"), options);
    await cli.says(/is queued/);
    await run.until(({ agent }) => agent.state === "alive");
    assert.ok(!box.has("started"));
    await first.exit();
    await cli.exits(0);
    assert.ok(box.has("started"));
    assert.equal((await run.record()).status, "completed");
  });

  test("a run that is cancelled in the queue never starts", async (t) => {
    const body = { threadId: (await worker.createRun()).threadId };
    const { box, cli, run } = await supervise(t, worker, sh("touch started"), { body });
    await cli.says(/is queued/);
    await run.cancel();
    await cli.exits(143);
    assert.ok(!box.has("started"));
  });

  test("a supervisor that is interrupted in the queue gives its place up", async (t) => {
    const body = { threadId: (await worker.createRun()).threadId };
    const { cli, run } = await supervise(t, worker, sh("true"), { body });
    await cli.says(/is queued/);
    cli.child.kill("SIGINT");
    await cli.exits(130);
    assert.equal((await run.record()).error.code, "interrupted");
  });

  test("a second supervisor of a run starts nothing, during the run or after it", async (t) => {
    const { box, cli, run } = await supervise(t, worker, sh(`echo up; ${gate("go")}`));
    await logged(run, (chunk) => chunk.name === "agent.output");
    await box.join(run, sh("touch twice")).refuses(/claimed/);
    box.write("go");
    await cli.exits(0);
    await box.join(run, sh("touch twice")).refuses(/ended|claimed/);
    assert.ok(!box.has("twice"));
  });

  test("events that the run already has are left alone", async (t) => {
    const [box, run] = [new Sandbox(t), await worker.createRun()];
    await run.append([{ type: "CUSTOM", name: "earlier", value: 1 }]);
    await box.join(run, sh("echo later")).exits(0);
    const chunks = await run.chunks();
    assert.deepEqual(
      [chunks[0].name, chunks[1].type, ...output(chunks)],
      ["earlier", "RUN_STARTED", "later"],
    );
  });

  test("a wrong URL, key, token or config file gives one clear line", async (t) => {
    const [box, run] = [new Sandbox(t), await worker.createRun()];
    const site = await Receiver.start((_, response) => response.end("<html>"));
    t.after(() => site.stop());
    box.write("bad.toml", "\nsetpu = 'x'");
    const good = { RUNWARDEN_URL: worker.url, RUNWARDEN_API_KEY: worker.key };
    const command = ["--connect-timeout", "5s", ...sh("touch started")];
    const create = (env, ...args) => box.start(["run", ...args, ...command], { ...good, ...env });
    const closed = `http://127.0.0.1:${await freePort()}`;
    const withoutPrompt = box.start(["run", "--agent", "claude"], good);
    withoutPrompt.child.stdin.end();
    await Promise.all([
      create({ RUNWARDEN_URL: "" }).refuses(/set RUNWARDEN_URL/),
      create({ RUNWARDEN_URL: "ftp://localhost:1" }).refuses(/RUNWARDEN_URL.*not an http/),
      create({ RUNWARDEN_URL: closed }).refuses(/RUNWARDEN_URL.*cannot reach.*refused/),
      create({ RUNWARDEN_URL: site.url }).refuses(/not as a Runwarden coordinator/),
      create({ RUNWARDEN_API_KEY: "wrong" }).refuses(/RUNWARDEN_API_KEY.*401/),
      create({}, "--config", "bad.toml").refuses(/bad\.toml, line 2: unknown field `setpu`/),
      create({}, "--config", "none.toml").refuses(/cannot read none\.toml/),
      create({}, "--dir", "bad.toml/state").refuses(/cannot create bad\.toml/),
      box.join(run, command, { RUNWARDEN_AGENT_TOKEN: "wrong" }).refuses(/AGENT_TOKEN.*401/),
      box.join(run, command, { RUNWARDEN_BRIDGE_TOKEN: "" }).refuses(/set RUNWARDEN_BRIDGE_TOKEN/),
      box
        .join(run, command, { RUNWARDEN_BRIDGE_TOKEN: run.agentToken })
        .refuses(/BRIDGE_TOKEN.*401/),
      create({ RUNWARDEN_AGENT_TOKEN: run.agentToken }).refuses(/set RUNWARDEN_RUN_ID/),
      box.start(["run", "npm", "test"], good).says(/runwarden run -- npm/),
      box.join(run, ["--thread", "t", ...command]).refuses(/do not apply/),
      box.start(["run"], good).refuses(/nothing to run/),
      box.start(["run", "--format", "xml", ...command], good).exits(125),
      withoutPrompt.refuses(/needs --prompt/),
    ]);
    assert.ok(!box.has("started"));
  });

  test("a command that does not exist fails the run, and is named", async (t) => {
    const { cli, run } = await supervise(t, worker, ["--", "no-such-program"]);
    await cli.exits(125);
    const { error } = await run.record();
    assert.equal(error.code, "spawn_failed");
    assert.match(error.message, /no-such-program: No such file/);
    assert.match(cli.stderr, /no-such-program: No such file/);
  });
});
