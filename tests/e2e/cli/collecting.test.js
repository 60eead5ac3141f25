// The order and the limits of a run's end. What is uploaded is tested in artifacts.test.js.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import {
  gate,
  isAlive,
  output,
  PUBLISH,
  planRunner,
  Sandbox,
  sh,
  startWorker,
  supervise,
  together,
  until,
  warnings,
} from "./support/index.js";

const runner = await planRunner();
const worker = await startWorker({ vars: runner.vars });
const HERE = '"$RUNWARDEN_CONFIG_DIR"';
const HANGS = "finish = 'echo $$ > finishing; exec sleep 600'\nartifacts = ['made']";

const start = (t, config, script, body = {}) =>
  supervise(t, worker, sh(script), { config, body: { launch: false, ...body } });
const lateChunks = (run) => run.chunks({ late: true });

async function artifactNames(run) {
  const { artifacts } = await worker.get(`/runs/${run.runId}/artifacts`);
  return artifacts.map(({ name }) => name);
}

together("collecting", () => {
  test("finish runs after a cancel, with the outcome, the secrets and the relay", async (t) => {
    const box = new Sandbox(t);
    const secrets = { DEPLOY: "a-value-to-hide" };
    const run = await worker.createRun({ launch: false, tools: [PUBLISH], secrets });
    const kit = JSON.stringify(new URL("support/kit.js", import.meta.url));
    box.write(
      "finish.mjs",
      `import { connect, publish } from ${kit};
      console.log(process.env.RUNWARDEN_OUTCOME, process.env.DEPLOY, await publish(await connect()));
      process.exit(7);`,
    );
    box.write(
      "runwarden.toml",
      `setup = 'echo $DEPLOY > setup'
      finish = "'${process.execPath}' finish.mjs"
      [[command]]
      run = 'echo $DEPLOY > background'
      background = true`,
    );
    const cli = box.join(run, sh("echo $DEPLOY > agent; sleep 600"));
    for (const name of ["setup", "background", "agent"]) {
      assert.equal(await box.written(name), secrets.DEPLOY);
    }
    await run.cancel();
    const call = await run.call("pending");
    const { status, collecting, agent } = await run.record();
    assert.deepEqual([status, collecting, agent.can], ["aborted", true, ["collect", "secrets"]]);
    await run.answer(call.callId, { result: "published" });
    await cli.exits(143);

    assert.deepEqual(output(await run.chunks()), []);
    const chunks = await lateChunks(run);
    assert.match(output(chunks).join(), /^aborted .+ published$/);
    assert.ok(!JSON.stringify(chunks).includes(secrets.DEPLOY));
    assert.deepEqual(warnings(chunks), ["finish.failed"]);
    assert.ok(!(await run.record()).collecting);
  });

  test("a hung finish is killed at the present limit, and the artifacts still go", async (t) => {
    const { box, run, cli } = await start(t, HANGS, `echo 1 > made; ${gate("go")}`);
    await box.written("made");
    await run.patch({ timeouts: { collect: "12s" } });
    box.write("go");
    await cli.exits(0);
    assert.ok(!isAlive(await box.written("finishing")));
    assert.deepEqual(warnings(await lateChunks(run)), ["finish.timeout"]);
    assert.deepEqual(await artifactNames(run), ["made"]);
    assert.equal((await run.record()).status, "completed");
  });

  test("a forced cancel cuts it short", async (t) => {
    const { box, run, cli } = await start(t, HANGS, "echo 1 > made");
    const pid = await box.written("finishing");
    await run.cancel({ force: true });
    await cli.exits(0);
    assert.ok(!isAlive(pid));
    assert.doesNotMatch(cli.stdout + cli.stderr, /runwarden send/);
  });

  test("a second Ctrl-C cuts it short, and the artifacts can be sent later", async (t) => {
    const { box, run, cli } = await start(t, HANGS, "echo 1 > made");
    const pid = await box.written("finishing");
    cli.child.kill("SIGINT");
    await cli.says(/another signal cuts that short/);
    cli.child.kill("SIGINT");
    await cli.exits(0);
    assert.ok(!isAlive(pid));
    assert.ok(warnings(await lateChunks(run)).includes("collect.cut_short"));
    assert.equal((await run.record()).agent.state, "exited");
    assert.deepEqual(await artifactNames(run), []);

    const [spool] = readdirSync(box.path(".local/state/runwarden/spool"));
    await box.start(["send", `.local/state/runwarden/spool/${spool}`]).exits(0);
    assert.deepEqual(await artifactNames(run), ["made"]);
  });

  test("serve deletes only idle threads, and lets its runs collect when it stops", async (t) => {
    const box = new Sandbox(t);
    box.write(
      "runner.toml",
      `finish = '''echo $RUNWARDEN_OUTCOME > made; ${gate(`${HERE}/go`)}'''
      [[command]]
      run = 'true'
      background = true
      [agent]
      run = 'if grep -q wait; then echo 1 > ${HERE}/waiting; sleep 600; fi'`,
    );
    box.write("go");
    const args = ["--artifact", "made", "--delete-idle-after", "1s"];
    const serve = await box.serve(runner, "runner.toml", args);
    const create = (threadId) =>
      worker.createRun({ threadId, messages: [{ id: "m", role: "user", content: threadId }] });
    const live = await create("wait");
    await box.written("waiting");
    const idle = await create("idle");
    await serve.says(/deleted .*, which was idle/);
    assert.deepEqual(await artifactNames(idle), ["made"]);
    const hash = createHash("sha256").update("wait").digest("hex").slice(0, 32);
    assert.deepEqual(readdirSync(box.path("runner/threads")), [hash]);
    assert.equal(readdirSync(box.path("runner/logs")).length, 1);
    await until(() => readdirSync(box.path("runner/trash")).length === 0);

    serve.child.kill();
    await serve.exits(0);
    assert.equal((await live.record()).error.code, "interrupted");
    assert.equal(box.read(`runner/threads/${hash}/made`), "failed\n");
    assert.deepEqual(await artifactNames(live), ["made"]);
  });

  test("a bad value is refused before a run is made", async (t) => {
    const box = new Sandbox(t);
    for (const [option, value, pattern] of [
      ["--checkpoint", "5", /with a unit/],
      ["--artifact", "out/[", /out\/\[/],
    ]) {
      const cli = box.start(["run", option, value, "--", "true"]);
      await cli.exits(125);
      assert.match(cli.stderr, pattern);
    }
  });
});
