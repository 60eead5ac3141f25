import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import {
  acceptedMessages,
  freePort,
  gate,
  isAlive,
  logged,
  ofType,
  output,
  Sandbox,
  sh,
  startWorker,
  supervise,
  together,
  until,
  values,
  warnings,
} from "./support/index.js";

const worker = await startWorker();
const AGENT = sh("touch agent-ran");
/** Never ends, and leaves a process that has neither its session nor its parent. */
const STUCK = "(setsid sleep 600 & echo $! > escaped); echo working; sleep 600";
const command = (run, keys = "") => `[[command]]\nrun = '''${run}'''\n${keys}\n`;
const background = (run, keys = "") => command(run, `background = true\n${keys}`);
const warned = (run, code) => logged(run, (chunk) => chunk.value?.code === code);

together("the stages before the agent", () => {
  test("a background command runs beside the agent, and is stopped with it", async (t) => {
    const config = background("echo $$ > server; exec sleep 600");
    const { box, cli, run } = await supervise(t, worker, sh(gate("go")), { config });
    const server = await box.written("server");
    await run.until(({ watchdog }) => watchdog.open[0]?.name === "sh");
    assert.ok(isAlive(server));
    box.write("go");
    await cli.exits(0);
    assert.ok(!isAlive(server));
    assert.deepEqual(warnings(await run.chunks()), []);
  });

  test("they run in order, as steps with their output, and get the metadata", async (t) => {
    const [box, metadata] = [new Sandbox(t), { repository: "a'b\"$(touch pwned)" }];
    mkdirSync(box.path("package"));
    box.write("package/package.json", '{"name":"some-mcp-server","version":"1.0.0","bin":"s.sh"}');
    box.write("package/s.sh", "#!/bin/sh\necho installed\n", { mode: 0o755 });
    execFileSync("tar", ["czf", "server.tgz", "package"], { cwd: box.folder });
    const hooks = `setup = 'printf "%s\\n" "$RUNWARDEN_METADATA"'
      mcp_packages = ["./server.tgz"]
      start = "npm/bin/some-mcp-server"\n`;
    box.write("runwarden.toml", hooks + command("echo third"));
    const run = await worker.createRun({ metadata });
    const npm = {
      npm_config_prefix: box.path("npm"),
      npm_config_offline: "true",
      npm_config_update_notifier: "false",
    };
    await box.join(run, sh("echo agent"), npm).exits(0);
    const chunks = await run.chunks();
    const steps = ofType(chunks, "STEP_STARTED").map((chunk) => chunk.stepName);
    assert.deepEqual(steps, ["setup", "mcp_packages", "start", "command 1: echo third", "sh"]);
    assert.deepEqual(JSON.parse(output(chunks)[0]), metadata);
    assert.deepEqual(output(chunks).slice(-3), ["installed", "third", "agent"]);
    await acceptedMessages(chunks);
  });

  test("a stage past its limit is killed with its tree, and fails the run", async (t) => {
    const options = { config: `setup = '${STUCK}'`, env: { SETUP_TIMEOUT_SECONDS: "2" } };
    const { box, cli, run } = await supervise(t, worker, AGENT, options);
    await cli.exits(124);
    const { error } = await run.record();
    assert.equal(error.code, "setup_timeout");
    assert.match(error.message, /after 2s.*SETUP_TIMEOUT_SECONDS.*working$/s);
    assert.ok(!isAlive(await box.written("escaped")) && !box.has("agent-ran"));
  });

  test("a stage that exits non-zero fails the run with the end of its output", async (t) => {
    const config = command("seq 5000; echo broken; exit 7");
    const { box, cli, run } = await supervise(t, worker, AGENT, { config });
    await cli.exits(7);
    const { error } = await run.record();
    assert.equal(error.code, "command_failed");
    assert.match(error.message, /code 7.*\n5000\nbroken$/s);
    assert.ok(error.message.length < 2200 && !box.has("agent-ran"));
  });

  for (const [how, npm] of [
    ["timeout", STUCK],
    ["failed", "echo 1 > escaped; exit 1"],
  ]) {
    test(`mcp.packages_install_${how} is only a warning`, async (t) => {
      const [box, run] = [new Sandbox(t), await worker.createRun()];
      box.write("npm", `#!/bin/sh\n${npm}\n`, { mode: 0o755 });
      box.write("runwarden.toml", "mcp_packages = ['slow']");
      const PATH = `${box.folder}:${process.env.PATH}`;
      const cli = box.join(run, sh(gate("go")), { PATH, MCP_PACKAGE_INSTALL_TIMEOUT_SECONDS: "2" });
      await warned(run, `mcp.packages_install_${how}`);
      if (how === "timeout") assert.ok(!isAlive(await box.written("escaped")));
      box.write("go");
      await cli.exits(0);
    });
  }

  test("a bad variable falls back to the default, with a warning", async (t) => {
    const env = { SETUP_TIMEOUT_SECONDS: "0", SSE_INACTIVITY_TIMEOUT_SECONDS: "soon" };
    const { cli, run } = await supervise(t, worker, AGENT, { config: "setup = 'true'", env });
    await cli.exits(0);
    const messages = values(await run.chunks(), "supervisor.warning").map(({ message }) => message);
    assert.match(messages.join("\n"), /^SSE_INACTIVITY.*using 120\nSETUP_TIMEOUT.*using 300$/);
  });

  test("a background command past its timeout is killed, and no other", async (t) => {
    const config =
      background("echo $$ > other; exec sleep 600") + background(STUCK, "timeout = '2s'");
    const { box, cli, run } = await supervise(t, worker, sh(gate("go")), { config });
    await warned(run, "command.timeout");
    const escaped = await box.written("escaped");
    await until(() => !isAlive(escaped));
    assert.ok(isAlive(await box.written("other")));
    box.write("go");
    await cli.exits(0);
  });

  test("a background command that fails is a warning", async (t) => {
    const { run } = await supervise(t, worker, sh(gate("go")), { config: background("exit 3") });
    assert.match((await warned(run, "command.exited")).value.message, /code 3.*command-1\.log/);
  });

  test("chatter in the background goes to files, and cannot keep a wedged agent alive", async (t) => {
    const chatter = "while echo chatter; do sleep 0.1; done";
    const config = `start = '(${gate("go")}; ${chatter}) &'\n${background(chatter)}`;
    const body = { timeouts: { stall: "3s", warning: "1s" } };
    const agent = ["--format", "ag-ui", ...sh("touch go; sleep 600")];
    const { cli, run } = await supervise(t, worker, agent, { config, body });
    await cli.exits(143);
    assert.equal((await run.record()).error.code, "stalled");
    const chunks = await run.chunks({ late: true });
    assert.ok(!output(chunks).includes("chatter"));
    const [{ log }] = values(chunks, "supervisor.background");
    for (const file of [log, log.replace("command-1", "start")]) {
      assert.match(readFileSync(file, "utf8"), /chatter\nchatter/);
    }
  });

  test("the agent waits for a command's port", async (t) => {
    const port = await freePort();
    const listen = `require("net").createServer().listen(${port}, "127.0.0.1")`;
    const config = background(`${gate("go")}; exec node -e '${listen}' `, `port = ${port}`);
    const connect = `require("net").connect(${port}, "127.0.0.1", process.exit)`;
    const env = { SIDECAR_TIMEOUT_SECONDS: "60" };
    const { box, cli, run } = await supervise(t, worker, ["--", "node", "-e", connect], {
      config,
      env,
    });
    await logged(run, (chunk) => chunk.name === "supervisor.background");
    box.write("go");
    await cli.exits(0);
    assert.deepEqual(warnings(await run.chunks()), []);
  });

  test("a port that never opens is only a warning", async (t) => {
    const config = background("sleep 600", `port = ${await freePort()}`);
    const env = { SIDECAR_TIMEOUT_SECONDS: "1" };
    const { box, cli, run } = await supervise(t, worker, AGENT, { config, env });
    await cli.exits(0);
    assert.match((await warned(run, "port_readiness.timeout")).value.message, /not open 1s after/);
    assert.ok(box.has("agent-ran"));
  });

  test("a kept command outlives the run, with all that it started", async (t) => {
    const kept = `(setsid sh -c 'echo $$ > daemon; ${gate("end")}' &); echo $$ > kept; ${gate("end")}`;
    const config = background(kept, "keep = true") + background("echo $$ > other; sleep 600");
    const { box, cli } = await supervise(t, worker, sh(gate("go")), { config });
    const pids = await Promise.all(["daemon", "kept", "other"].map((name) => box.written(name)));
    box.write("go");
    await cli.ended;
    const alive = pids.map(isAlive);
    box.write("end");
    await until(() => !pids.some(isAlive));
    assert.deepEqual(alive, [true, true, false]);
  });

  test("a kept command that cannot be remembered is a warning", async (t) => {
    const blocksTheNote = "setup = 'touch state/kept'\n";
    const config = blocksTheNote + background("true", "keep = true");
    const { cli, run } = await supervise(t, worker, ["--dir", "state", ...sh("true")], { config });
    await cli.exits(0);
    assert.deepEqual(warnings(await run.chunks()), ["command.unsaved"]);
  });

  test("a cancel during a stage stops it, and keeps its last words", async (t) => {
    const config = `setup = 'trap "echo bye; exit" TERM; echo $$ > pid; sleep 600 & wait'`;
    const { box, cli, run } = await supervise(t, worker, AGENT, { config });
    await box.written("pid");
    await run.cancel();
    await cli.exits(143);
    assert.equal((await run.record()).status, "aborted");
    assert.deepEqual(output(await run.chunks()), ["bye"]);
    assert.ok(!box.has("agent-ran"));
  });
});
