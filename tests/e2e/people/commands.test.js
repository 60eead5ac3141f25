import assert from "node:assert/strict";
import { after, test } from "node:test";
import { freePort, Receiver, until, Worker } from "../support/index.ts";
import { FINISHED, NEEDS_APPROVAL, openTool, say, start } from "./support.js";

const worker = await Worker.start();
after(() => worker.stop());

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

const json = async (...args) => JSON.parse(await ok(...args, "--json"));
const clockPasses = (time) => until(() => Date.now() > time + 1);
const ids = (runs) => runs.map((run) => run.runId);

test("ls lists newest first, filters, and marks what needs a person", async () => {
  const on = { threadId: "listed", ifBusy: "parallel" };
  const done = await worker.createRun(on);
  await done.append(FINISHED);
  await clockPasses((await done.record()).startedAt);
  const warned = await worker.createRun({ ...on, timeouts: { stall: "100ms", warning: "1h" } });
  await warned.append(say("hi"));
  await warned.until((record) => record.watchdog.warned);
  const waiting = await worker.createRun({ ...on, ...NEEDS_APPROVAL });
  const call = waiting.callTool("publish");
  await waiting.call("approval");

  const lines = (await ok("ls", "--thread", "listed")).trimEnd().split("\n");
  assert.equal(lines.length, 4);
  assert.match(lines[0], /^RUN +STATUS +PHASE +AGE +THREAD +NOTE$/);
  assert.match(lines[1], RegExp(`^${waiting.runId} +running +active +\\w+ +listed +1 WAITING$`));
  assert.match(lines[2], RegExp(`^${warned.runId} +running .* WARNED$`));
  assert.match(lines[3], RegExp(`^${done.runId} +completed +ended +\\w+ +listed$`));

  const listed = (...args) => json("ls", "--thread", "listed", ...args).then(ids);
  assert.deepEqual(await listed("--status", "completed"), [done.runId]);
  assert.deepEqual(await listed("--phase", "active"), [waiting.runId, warned.runId]);
  assert.deepEqual(await listed("--limit", "1"), [waiting.runId]);
  assert.deepEqual(await listed("--status", "Failed"), []);
  await until(async () => ids(await json("ls", "--waiting")).join() === waiting.runId);
  await waiting.cancel({ force: true });
  await call;
  assert.deepEqual(await listed("--status", "cancelled"), [waiting.runId]);
});

test("ls reads on past the largest page", async () => {
  const alone = await Worker.start();
  try {
    for (let batch = 0; batch < 21; batch++) {
      const body = { threadId: `t${batch}`, ifBusy: "parallel" };
      await Promise.all(Array.from({ length: 50 }, () => alone.createRun(body)));
    }
    await until(async () => {
      const { stdout } = await start(alone, ["ls", "-n", "5000", "--json"]).done;
      return new Set(ids(JSON.parse(stdout))).size === 1050;
    });
    assert.match((await start(alone, ["ls"]).done).stderr, /older runs/);
  } finally {
    await alone.stop();
  }
});

test("show explains the watchdog in a sentence, looking past a healthy heartbeat", async () => {
  const run = await worker.createRun({ metadata: { repo: "acme/shop" } });
  await run.append(openTool("Bash"));
  await clockPasses((await run.record()).updatedAt);
  await run.heartbeat();
  const shown = await ok("show", run.runId);
  assert.match(shown, /^Bash open for \d+s; last heartbeat \d+s ago; warning in 59m\n/);
  assert.match(shown, /^metadata +\{"repo":"acme\/shop"\}$/m);
  assert.deepEqual(await json("show", run.runId), await run.record());
});

test("show works with a viewer token", async () => {
  const run = await worker.createRun();
  const env = { RUNWARDEN_API_KEY: run.viewerToken };
  const { stdout } = await start(worker, ["show", run.runId], { env }).done;
  assert.match(stdout, /^No contact from the agent yet; warning in 4m( \d+s)?\n/);
});

test("show says why the runner has not taken a run", async (t) => {
  const runner = await Receiver.start((_, response) => response.writeHead(503).end("no free slot"));
  t.after(() => runner.stop());
  const secret = `whsec_${Buffer.alloc(32, 1).toString("base64")}`;
  const own = await Worker.start({ vars: { RUNNER_URL: runner.url, RUNNER_SECRET: secret } });
  t.after(() => own.stop());
  const run = await own.createRun();
  await run.until((record) => record.launch);
  const { stdout } = await start(own, ["show", run.runId]).done;
  assert.match(
    stdout,
    /^The runner has not taken the run after \d+ attempts? \(.*503.*\); warning/,
  );
});

test("an address and a run may be written as people write them", async () => {
  const run = await worker.createRun();
  const link = `${worker.url}/#/runs/${run.runId}`;
  const shared = `${link}?token=${run.viewerToken}`;
  for (const [target, env] of [
    [run.runId, { RUNWARDEN_URL: new URL(worker.url).host }],
    [run.runId, { RUNWARDEN_URL: `${worker.url}/runs` }],
    [run.runId, { RUNWARDEN_URL: link }],
    [`"${run.runId.toUpperCase()}",`, {}],
    [link, {}],
    [shared, { RUNWARDEN_API_KEY: "" }],
    [shared, { RUNWARDEN_URL: "", RUNWARDEN_API_KEY: "" }],
  ]) {
    const { stdout, stderr } = await start(worker, ["show", target, "--json"], { env }).done;
    assert.equal(stderr, "");
    assert.equal(JSON.parse(stdout).runId, run.runId);
  }
  await ok("cancel", shared, "--force");
  assert.equal((await run.record()).status, "aborted");
});

test("the API key is never sent to the address in a pasted link", async (t) => {
  const authorizations = [];
  const other = await Receiver.start(({ headers }, response) => {
    authorizations.push(headers.authorization);
    response.writeHead(401).end('{"error":"no","code":"unauthorized"}');
  });
  t.after(() => other.stop());
  const link = new URL(`/#/runs/run_${"0".repeat(40)}`, other.url).href;
  await refused(["show", link], /the link is to .*, which is not RUNWARDEN_URL.*404/);
  await refused(["show", link], /set RUNWARDEN_URL and RUNWARDEN_API_KEY/, { RUNWARDEN_URL: "" });
  assert.deepEqual(authorizations, [undefined]);
});

test("extend gives a warned run the whole extension", async () => {
  const timeouts = { stall: "100ms", tool: "100ms", warning: "1h" };
  const run = await worker.createRun({ timeouts });
  await run.append(openTool("Bash"));
  const { updatedAt } = await run.until((record) => record.watchdog.warned);
  // The limit is raised in whole seconds, so only a longer overrun would show if it were ignored.
  await clockPasses(updatedAt + 2000);
  const before = Date.now();
  assert.match(await ok("extend", run.runId, "10m"), /^tool is now \d+s\. Bash .*warning in \d+m/);
  const { watchdog } = await run.record();
  assert.equal(watchdog.warned, false);
  assert.ok(watchdog.deadline >= before + 600_000 && watchdog.deadline <= Date.now() + 601_000);
});

test("extend raises every clock that would cut the extension short", async () => {
  const timeouts = { stall: "100ms", heartbeat: "200ms", run: "5m", warning: "1h" };
  const run = await worker.createRun({ timeouts });
  await run.heartbeat();
  await run.until(({ watchdog, agent }) => watchdog.warned && agent.state === "lost");
  const before = Date.now();
  const said = await ok("extend", run.runId);
  assert.match(said, /^heartbeat is now \S+; run is now 20m; stall is now /);
  const { watchdog } = await run.record();
  assert.deepEqual([watchdog.warned, watchdog.clocks.length], [false, 3]);
  for (const { clock, deadline } of watchdog.clocks) assert.ok(deadline >= before + 900_000, clock);
});

test("extend raises the clock that show counts down, or the one named", async () => {
  const run = await worker.createRun({ timeouts: { run: "2h" } });
  await run.heartbeat();
  const { timeouts } = await json("extend", run.runId);
  assert.deepEqual([timeouts.stall, timeouts.heartbeat], ["20m", "90s"]);
  assert.equal((await json("extend", run.runId, "1h", "--clock", "run")).timeouts.run, "3h");
  assert.equal((await json("extend", run.runId, "none", "--clock", "run")).timeouts.run, "none");
  await run.append(FINISHED);
  await refused(["extend", run.runId], /has ended \(completed\)/);
});

test("cancel asks the agent to stop, and --force ends the run", async () => {
  const run = await worker.createRun();
  await run.heartbeat();
  assert.match(
    await ok("cancel", run.runId, "--reason", "wrong branch"),
    /^Cancelled, and waiting/,
  );
  assert.equal((await run.heartbeat()).stop.reason, "wrong branch");
  assert.equal((await json("cancel", run.runId, "--force")).status, "aborted");
});

test("approve lets the only waiting call go ahead", async () => {
  const run = await worker.createRun(NEEDS_APPROVAL);
  await refused(["approve", run.runId], /no call of this run awaits approval/);
  const reply = run.callTool("publish", { to: "prod" });
  const { callId } = await run.call("approval");
  assert.match(await ok("show", run.runId), RegExp(`${callId}: publish awaiting approval.*"prod"`));
  assert.equal(await ok("approve", run.runId), `Approved publish (${callId})\n`);
  await refused(["approve", run.runId, callId], /409 not_waiting/);
  await run.answer(callId, { result: "ok" });
  assert.deepEqual((await reply).body, { result: "ok" });
});

test("deny never guesses between calls, and tells the agent why", async () => {
  const run = await worker.createRun(NEEDS_APPROVAL);
  const first = run.callTool("publish", { n: 1 });
  const { callId } = await run.call("approval");
  const second = run.callTool("publish", { n: 2 });
  await run.until((record) => record.waitingCalls === 2);
  await refused(["deny", run.runId], RegExp(`name one: ${callId}`));
  assert.equal((await json("deny", run.runId, callId, "--reason", "not today")).state, "failed");
  assert.match((await first).body.error, /not today/);
  await ok("deny", run.runId);
  assert.equal((await second).status, 422);
});

test("no command passes an agent's escape codes to the terminal", async () => {
  const noise = "\x1b]0;title\x07\x1b[2J\x9b2J\r";
  const run = await worker.createRun({ threadId: `t${noise}`, metadata: { noise } });
  await run.append([say(noise), openTool(noise), { type: noise }]);
  const live = await ok("show", run.runId);
  await run.append({ type: "RUN_ERROR", code: noise, message: noise });
  await run.exit({ signal: noise });
  const outputs = [live];
  for (const args of [
    ["ls", "--thread", run.threadId],
    ["show", run.runId],
    ["tail", run.runId],
    ["cancel", run.runId],
  ]) {
    for (const form of [[], ["--json"]]) {
      outputs.push((await start(worker, [...args, ...form]).done).stdout);
    }
  }
  for (const output of outputs) {
    assert.match(output, /title/);
    assert.doesNotMatch(output, /[^\P{Cc}\n]/u);
  }
});

test("a wrong address, key or id gives one clear line", async () => {
  const { runId } = await worker.createRun();
  const nobody = `http://127.0.0.1:${await freePort()}`;
  for (const command of ["show", "tail"]) {
    await refused([command, runId], /set RUNWARDEN_URL/, { RUNWARDEN_URL: "" });
    await refused([command, runId], /cannot reach/, { RUNWARDEN_URL: nobody });
    await refused([command, runId], /check RUNWARDEN_API_KEY.*401 unauthorized/, {
      RUNWARDEN_API_KEY: "wrong",
    });
    await refused([command, runId], /set RUNWARDEN_API_KEY.*401/, { RUNWARDEN_API_KEY: "" });
    await refused([command, "no/such?run"], /404 not_found/);
  }
});

test("a mistyped argument shows the right spelling", async () => {
  for (const [args, pattern] of [
    [["extend", "r", "300"], /"90s"/],
    [["extend", "r", "--clock", "stal"], /`stall`/],
    [["ls", "--status", "done"], /`completed`/],
    [["ls", "--status", "queued"], /--phase queued/],
    [["ls", "--thread", ""], /cannot be empty/],
    [["cancel", ".."], /not an id/],
  ]) {
    const { code, stderr } = await start(worker, args).done;
    assert.equal(code, 2);
    assert.match(stderr, pattern);
  }
});
