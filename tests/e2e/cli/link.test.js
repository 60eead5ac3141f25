import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { test } from "node:test";
import {
  GATEWAY_REFUSALS,
  gate,
  isAlive,
  logged,
  output,
  PUBLISH,
  Sandbox,
  script,
  sh,
  startProxy,
  startWorker,
  supervise,
  together,
  until,
  values,
  warnings,
} from "./support/index.js";

const worker = await startWorker();
const SPOOLS = ".local/state/runwarden/spool";
/** Runs the supervisor so that a write fails half way once a file has 32 KiB. */
const SMALL_DISK = ["sh", "-c", `trap '' XFSZ; ulimit -f 64; exec "$@"`, "-"];
const printed = (run, text) => logged(run, (chunk) => chunk.value?.text === text);

/** Counts aloud until it is told to stop, then publishes. */
const COUNTER = script("ag-ui", async ({ fs, note, sleep, connect, publish, finish }) => {
  const client = await connect();
  let count = 0;
  while (!fs.existsSync("enough")) note(await sleep(10, count++));
  finish({ count, published: await publish(client) });
});

async function assertFinishesCounting({ box, cli, run }) {
  box.write("enough");
  await run.answer((await run.call("pending")).callId, { result: "yes" });
  await cli.exits(0);
  const chunks = await run.chunks({ late: true });
  const { result } = chunks.findLast((chunk) => chunk.type === "RUN_FINISHED");
  assert.equal(result.published, "yes");
  assert.deepEqual(values(chunks, "note"), [...Array(result.count).keys()]);
}

together("the link", () => {
  // This comes first because it is the slowest: the 401 is believed only after 15 s.
  test("an agent whose run has been deleted is stopped", async (t) => {
    const proxy = await startProxy(t, worker);
    const env = { RUNWARDEN_URL: proxy.url };
    const { box, cli, run } = await supervise(t, worker, sh("echo $$ > pid; exec sleep 600"), {
      env,
    });
    const pid = await box.written("pid");
    proxy.cut();
    await run.cancel({ force: true });
    await until(async () => (await worker.request("DELETE", run.path)).status === 204);
    proxy.down = false;
    await cli.exits(125);
    assert.ok(!isAlive(pid));
  });

  test("a run outlives a coordinator that is down for longer than its limits", async (t) => {
    const own = await startWorker({}, t);
    const counting = await supervise(t, own, COUNTER, { body: { tools: [PUBLISH] } });
    await logged(counting.run, (chunk) => chunk.name === "note");
    await counting.run.patch({ timeouts: { stall: "2s", heartbeat: "2s", warning: "5s" } });
    await own.kill();
    const everyLimitHasPassed = Date.now() + 8000;
    await until(() => Date.now() > everyLimitHasPassed);
    await own.restart();
    await assertFinishesCounting(counting);
    assert.equal((await counting.run.record()).status, "completed");
  });

  test("an agent whose network is gone is lost, and on its return finishes with its tools", async (t) => {
    const proxy = await startProxy(t, worker);
    const options = { body: { tools: [PUBLISH] }, env: { RUNWARDEN_URL: proxy.url } };
    const counting = await supervise(t, worker, COUNTER, options);
    await logged(counting.run, (chunk) => chunk.name === "note");
    await counting.run.patch({ timeouts: { heartbeat: "2s", warning: "1s" } });
    proxy.cut();
    const { error } = await counting.run.ended();
    assert.equal(error.code, "agent_lost");
    proxy.down = false;
    await assertFinishesCounting(counting);
    const record = await counting.run.record();
    assert.deepEqual(record.error, error);
    assert.ok(record.lateEvents > 0);
  });

  test("output that cannot get through is no stall, so the agent may finish", async (t) => {
    let isClogged = true;
    const refuse = (body) => isClogged && body.includes("stuck") && { status: 502, body: "" };
    const proxy = await startProxy(t, worker, { webSockets: false, refuse });
    const agent = sh(`echo up; ${gate("go")}; echo stuck; ${gate("end")}`);
    const env = { RUNWARDEN_URL: proxy.url };
    const { box, cli, run } = await supervise(t, worker, agent, { env });
    await printed(run, "up");
    const stored = (await run.chunks()).length;
    box.write("go");
    await until(() => proxy.written.at(-1) > stored);
    await run.patch({ timeouts: { stall: "1s", tool: "1s", warning: "1s" } });
    assert.equal((await run.ended()).error.code, "agent_lost");
    isClogged = false;
    box.write("end");
    await cli.exits(0);
    assert.deepEqual(output(await run.chunks({ late: true })), ["up", "stuck"]);
  });

  test("a link that has gone silent is dropped and resumed, with no event twice", async (t) => {
    const proxy = await startProxy(t, worker);
    const env = { RUNWARDEN_URL: proxy.url, SSE_INACTIVITY_TIMEOUT_SECONDS: "3" };
    const counting = await supervise(t, worker, COUNTER, { body: { tools: [PUBLISH] }, env });
    await logged(counting.run, (chunk) => chunk.name === "note");
    proxy.mute();
    await logged(counting.run, (chunk) => chunk.value?.code === "bridge.sse_inactivity_timeout");
    await assertFinishesCounting(counting);
  });

  test("a link that dies unnoticed does not get a healthy agent lost", async (t) => {
    const proxy = await startProxy(t, worker);
    const env = { RUNWARDEN_URL: proxy.url, SSE_INACTIVITY_TIMEOUT_SECONDS: "8" };
    const body = { tools: [PUBLISH], timeouts: { heartbeat: "4s", warning: "3s" } };
    const counting = await supervise(t, worker, COUNTER, { body, env });
    await logged(counting.run, (chunk) => chunk.name === "note");
    proxy.forget();
    await logged(counting.run, (chunk) => chunk.value?.code === "bridge.sse_inactivity_timeout");
    await assertFinishesCounting(counting);
    assert.equal((await counting.run.record()).status, "completed");
  });

  test("a link that dies unnoticed just before the end does not lose the end", async (t) => {
    const proxy = await startProxy(t, worker);
    const agent = ["--teardown-timeout", "40s", ...sh(`echo up; ${gate("go")}; echo end`)];
    const { box, cli, run } = await supervise(t, worker, agent, {
      env: { RUNWARDEN_URL: proxy.url },
    });
    await printed(run, "up");
    proxy.forget();
    box.write("go");
    await cli.exits(0);
    assert.equal((await run.record()).status, "completed");
    assert.deepEqual(output(await run.chunks()), ["up", "end"]);
  });

  for (const webSockets of [true, false]) {
    const over = webSockets ? "over the WebSocket" : "over HTTP, where WebSockets are blocked";

    test(`heartbeats follow the run's limit, and a stop arrives, ${over}`, async (t) => {
      const proxy = await startProxy(t, worker, { webSockets });
      const body = { timeouts: { heartbeat: "4s", warning: "1s" } };
      const env = { RUNWARDEN_URL: proxy.url };
      const { cli, run } = await supervise(t, worker, sh("echo up; sleep 600"), { body, env });
      await printed(run, "up");
      proxy.seen.length = 0;
      const start = Date.now();
      await run.until(({ agent }) => agent.lastSeenAt > start + 5000);
      assert.deepEqual(values(await run.chunks(), "runwarden.warning"), []);
      // Beside a WebSocket, a heartbeat is posted only if a pong is late.
      const posted = proxy.seen.filter((path) => path.endsWith("/heartbeat"));
      assert.equal(posted.length > 2, !webSockets);
      await run.cancel();
      await cli.exits(143);
      assert.equal((await run.record()).status, "aborted");
    });

    test(`output arrives though no connection can carry a full batch, ${over}`, async (t) => {
      const proxy = await startProxy(t, worker, { webSockets, cutAfterBytes: 300_000 });
      const agent = sh(`echo up; ${gate("go")}; seq -f %01000g 700; ${gate("end")}`);
      const env = { RUNWARDEN_URL: proxy.url };
      const { box, cli, run } = await supervise(t, worker, agent, { env });
      await printed(run, "up");
      proxy.cut();
      box.write("go");
      await until(() => cli.stdout.includes("0700\n"));
      proxy.down = false;
      await run.until(({ lastSeq }) => lastSeq > 700);
      assert.equal(proxy.written.at(-1), (await run.chunks()).length);
      box.write("end");
      await cli.exits(0);
      const numbers = output(await run.chunks())
        .slice(1)
        .map(Number);
      assert.deepEqual(
        numbers,
        Array.from({ length: 700 }, (_, index) => index + 1),
      );
    });

    test(`the proxy variables are honoured, except by the agent for the relay, ${over}`, async (t) => {
      const proxy = await startProxy(t, worker, { webSockets });
      const env = { HTTP_PROXY: proxy.url, no_proxy: "internal" };
      const { cli, run } = await supervise(t, worker, sh('echo "$NO_PROXY"; seq 20000'), { env });
      await cli.exits(0);
      const lines = output(await run.chunks());
      assert.deepEqual([lines[0], lines.length], ["internal,127.0.0.1", 20_001]);
      assert.ok(proxy.seen.includes(`${run.agentUrl}/link`));
      assert.equal(proxy.seen.includes(`${run.agentUrl}/exit`), !webSockets);
    });
  }

  test("a gateway's refusals are an outage, at the first contact and later", async (t) => {
    const proxy = await startProxy(t, worker);
    const firstContact = proxy.failWith(GATEWAY_REFUSALS, /_agent/);
    const agent = ["--connect-timeout", "1m", ...sh(`echo up; ${gate("go")}; echo end`)];
    const env = { RUNWARDEN_URL: proxy.url };
    const { box, cli, run } = await supervise(t, worker, agent, { env });
    await firstContact;
    await printed(run, "up");
    await proxy.failWith(GATEWAY_REFUSALS, /heartbeat/);
    box.write("go");
    await cli.exits(0);
    assert.deepEqual(output(await run.chunks()), ["up", "end"]);
  });

  test("--verbose tells what the link does, and shows no token", async (t) => {
    const agent = ["--verbose", ...sh('echo "$RUNWARDEN_MCP_TOKEN" > token')];
    const { box, cli, run } = await supervise(t, worker, agent);
    await cli.exits(0);
    assert.match(cli.stderr, /the WebSocket is open.*events 0\.\.\d+ are stored/s);
    for (const token of [run.agentToken, run.bridgeToken, await box.written("token")]) {
      assert.ok(!cli.stderr.includes(token));
    }
  });

  test("an event that the coordinator refuses is replaced, and the rest go on", async (t) => {
    const body = { error: "not today", code: "invalid_event" };
    const refuse = (text) => text.includes("poison") && { status: 400, body };
    const proxy = await startProxy(t, worker, { webSockets: false, refuse });
    const env = { RUNWARDEN_URL: proxy.url };
    const { cli, run } = await supervise(t, worker, sh("printf 'a\\nb\\npoison\\nc\\n'"), { env });
    await cli.exits(0);
    const chunks = await run.chunks();
    assert.deepEqual([output(chunks), warnings(chunks)], [["a", "b", "c"], ["event.refused"]]);
  });

  test("if the coordinator stays away the spool is kept, and the printed command sends it", async (t) => {
    const proxy = await startProxy(t, worker);
    const agent = ["--teardown-timeout", "2s", ...sh(`echo before; ${gate("go")}; echo after`)];
    const { box, cli, run } = await supervise(t, worker, agent, {
      env: { RUNWARDEN_URL: proxy.url },
    });
    await printed(run, "before");
    proxy.cut();
    box.write("go");
    await cli.exits(0);
    const [, spool] = /teardown\.timeout.*runwarden send '(.*)'/.exec(cli.stderr);
    assert.equal(statSync(`${spool}/spool.json`).mode & 0o077, 0);
    await box.start(["send", "--timeout", "1s", spool]).refuses(/the spool is kept/);
    proxy.down = false;
    const refusals = proxy.failWith(GATEWAY_REFUSALS, /heartbeat/);
    await box.start(["send", spool]).exits(0);
    await refusals;
    assert.equal((await run.record()).status, "completed");
    assert.deepEqual(output(await run.chunks()), ["before", "after"]);
    assert.deepEqual(readdirSync(box.path(SPOOLS)), []);
  });

  test("a killed supervisor takes its agent along, and leaves a spool that can be sent", async (t) => {
    const proxy = await startProxy(t, worker);
    const agent = sh(`echo $$ > pid; ${gate("go")}; echo unsent; exec sleep 600`);
    const { box, cli, run } = await supervise(t, worker, agent, {
      env: { RUNWARDEN_URL: proxy.url },
    });
    const pid = await box.written("pid");
    proxy.cut();
    box.write("go");
    await until(() => cli.stdout.includes("unsent"));
    const spool = box.path(`${SPOOLS}/${readdirSync(box.path(SPOOLS))[0]}`);
    await box.start(["send", spool]).refuses(/in use/);
    cli.child.kill("SIGKILL");
    await until(() => !isAlive(pid));
    proxy.down = false;
    await box.start(["send", spool]).refuses(/set RUNWARDEN_AGENT_TOKEN/);
    await box.start(["send", spool], { RUNWARDEN_AGENT_TOKEN: run.agentToken }).exits(0);
    assert.equal((await run.record()).error.code, "supervisor_lost");
    assert.deepEqual(output(await run.chunks()), ["unsent"]);
  });

  test("a killed supervisor takes its stages along, except one that is kept", async (t) => {
    const command = (name, keys) =>
      `[[command]]\nrun = 'echo $$ > ${name}; exec sleep 600'\n${keys}\n`;
    const config = [
      command("kept", "background = true\nkeep = true"),
      command("background", "background = true"),
      command("foreground", ""),
    ].join("");
    const { box, cli } = await supervise(t, worker, sh("true"), { config });
    const pids = await Promise.all(["kept", "background", "foreground"].map((n) => box.written(n)));
    t.after(() => pids.filter(isAlive).map((pid) => process.kill(Number(pid))));
    cli.child.kill("SIGKILL");
    await until(() => !pids.slice(1).some(isAlive));
    assert.ok(isAlive(pids[0]));
  });

  test("output that the disk cannot take reaches the coordinator through memory", async (t) => {
    const box = new Sandbox(t);
    const run = await worker.createRun();
    // 40 MB is more than the supervisor may hold at once, so the agent must be slowed down.
    const cli = box.join(run, ["--quiet", ...sh("seq -f %040000g 1000")], {}, SMALL_DISK);
    await cli.exits(0);
    assert.match(cli.stderr, /cannot write to .*spool.*keeping events in memory/);
    assert.deepEqual(
      output(await run.chunks()).map(Number),
      Array.from({ length: 1000 }, (_, index) => index + 1),
    );
  });

  test("if neither the disk nor the coordinator takes the end, the loss is reported", async (t) => {
    const proxy = await startProxy(t, worker);
    const box = new Sandbox(t);
    const run = await worker.createRun();
    const agent = sh(`echo kept; ${gate("go")}; seq -f %040000g 3`);
    const env = { RUNWARDEN_URL: proxy.url };
    const cli = box.join(run, ["--teardown-timeout", "1s", ...agent], env, SMALL_DISK);
    await printed(run, "kept");
    proxy.cut();
    box.write("go");
    await cli.exits(125);
    assert.match(cli.stderr, /the last \d+ events and the exit are lost/);
    const spool = box.path(`${SPOOLS}/${readdirSync(box.path(SPOOLS))[0]}`);
    for (const name of readdirSync(spool).filter((name) => name.endsWith(".ndjson"))) {
      assert.equal(readFileSync(`${spool}/${name}`, "utf8").at(-1), "\n");
    }
    proxy.down = false;
    await box.start(["send", spool], { RUNWARDEN_AGENT_TOKEN: run.agentToken }).exits(0);
    assert.equal((await run.record()).error.code, "supervisor_lost");
  });
});
