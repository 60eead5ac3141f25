import assert from "node:assert/strict";
import { test } from "node:test";
import {
  acceptedMessages,
  gate,
  isAlive,
  logged,
  ofType,
  PUBLISH,
  Sandbox,
  script,
  sh,
  startWorker,
  supervise,
  together,
  until,
  values,
  warnings,
} from "./support/index.js";

const worker = await startWorker();
const limits = (timeouts) => ({ body: { timeouts, tools: [PUBLISH] } });
const noted = (run) => logged(run, (chunk) => chunk.name === "note");
const answer = async (run, result) => run.answer((await run.call("pending")).callId, { result });

together("the end of a run", () => {
  test("the exit code is the child's, or 128 plus its signal", async (t) => {
    for (const [line, code, exit] of [
      ["echo why >&2; exit 3", 3, { code: 3 }],
      ["echo why >&2; kill -9 $$", 137, { signal: "SIGKILL" }],
    ]) {
      const { cli, run } = await supervise(t, worker, sh(line));
      await cli.exits(code);
      const { error, agent } = await run.record();
      assert.equal(error.code, "agent_exited");
      assert.match(error.message, /why$/);
      assert.partialDeepStrictEqual(agent.exit, exit);
    }
  });

  test("an agent that prints success and never exits is stopped, and the run completes", async (t) => {
    const agent = script("claude", async ({ emit, sleep }) => {
      emit({ type: "result", subtype: "success", is_error: false, result: "done" });
      for (;;) emit(await sleep(100, { type: "keep_alive" }));
    });
    const { cli, run } = await supervise(t, worker, agent, limits({ grace: "1s" }));
    await cli.exits(0);
    const {
      status,
      result,
      agent: { exit },
    } = await run.record();
    assert.deepEqual([status, result, exit.signal], ["completed", "done", "SIGTERM"]);
  });

  test("an agent that works on after its result can call a tool, and ends the run at its exit", async (t) => {
    const agent = script("claude", async ({ emit, connect, publish }) => {
      const client = await connect();
      emit({ type: "result", is_error: false, result: "first" });
      emit({ type: "result", is_error: false, result: await publish(client) });
    });
    const { cli, run } = await supervise(t, worker, agent, limits({ grace: "2s" }));
    await run.call("pending");
    // Once an agent that went idle later has been stopped, this one's grace has passed too.
    const idle = ["--format", "ag-ui", ...sh(`echo '{"type":"RUN_FINISHED"}'; ${gate("never")}`)];
    await (await supervise(t, worker, idle, limits({ grace: "2s" }))).cli.exits(0);
    assert.equal((await run.record()).status, "running");
    await answer(run, "published");
    await cli.exits(0);
    const {
      status,
      result,
      agent: { exit },
    } = await run.record();
    assert.deepEqual([status, result, exit.code], ["completed", "published", 0]);
  });

  test("claude's task in the background is open work, and is waited for", async (t) => {
    const agent = script("claude", async ({ emit, gate }) => {
      emit({ type: "system", subtype: "task_started", task_id: "b1", description: "npm test" });
      emit({ type: "result", is_error: false, result: "Waiting." });
      await gate("go");
      emit({ type: "system", subtype: "task_notification", task_id: "b1", status: "completed" });
      emit({ type: "result", is_error: false, result: "Tests passed." });
    });
    const { box, cli, run } = await supervise(t, worker, agent, limits({ grace: "1s" }));
    await run.until(({ watchdog }) => watchdog.open[0]?.name === "task b1: npm test");
    box.write("go");
    await cli.exits(0);
    assert.equal((await run.record()).result, "Tests passed.");
    const chunks = await run.chunks();
    assert.deepEqual(values(chunks, "runwarden.warning"), []);
    await acceptedMessages(chunks);
  });

  test("an agent's timer ticks do not hide a hung tool", async (t) => {
    const agent = script("claude", async ({ emit, sleep }) => {
      const content = [{ type: "tool_use", id: "t1", name: "Bash", input: {} }];
      emit({ type: "assistant", message: { id: "m1", content } });
      for (;;) emit(await sleep(100, { type: "tool_progress", tool_use_id: "t1" }));
    });
    const { cli, run } = await supervise(t, worker, agent);
    await run.until(({ watchdog }) => watchdog.open.length);
    await run.patch({ timeouts: { stall: "1s", tool: "2s", warning: "1s" } });
    await cli.exits(143);
    const { error } = await run.record();
    assert.equal(error.code, "tool_timeout");
    assert.match(error.message, /Bash/);
    assert.equal((await run.chunks({ late: true })).at(-1).code, "tool_timeout");
  });

  test("no descendant is alive when the exit is reported, however it hides", async (t) => {
    const stubborn = (name) => `sh -c 'trap "" TERM; echo $$ > ${name}; while :; do sleep 1; done'`;
    const agent = `setsid ${stubborn("a")} & (env -i setsid ${stubborn("b")} &); ${gate("go")}`;
    const { box, cli, run } = await supervise(t, worker, sh(agent), limits({ grace: "1s" }));
    const pids = [await box.written("a"), await box.written("b")];
    box.write("go");
    const record = await run.ended();
    assert.deepEqual(pids.filter(isAlive), []);
    assert.equal(record.status, "completed");
    await cli.exits(0);
  });

  test("a process that the supervisor inherited is not its to stop", async (t) => {
    const [box, run] = [new Sandbox(t), await worker.createRun()];
    const entrypoint = ["sh", "-c", `(${gate("end")}) >&- 2>&- & echo $! > pid; exec "$@"`, "-"];
    await box.join(run, sh("true"), {}, entrypoint).exits(0);
    const pid = await box.written("pid");
    assert.ok(isAlive(pid));
    box.write("end");
    await until(() => !isAlive(pid));
  });

  test("a SIGTERM handler can still publish, and a success after the stop is no success", async (t) => {
    const agent = script("ag-ui", async ({ note, finish, connect, publish, hang }) => {
      const client = await connect();
      process.on("SIGTERM", async () => {
        note(await publish(client));
        finish();
        process.exit(0);
      });
      note("ready");
      await hang();
    });
    const { cli, run } = await supervise(t, worker, agent, limits({}));
    await noted(run);
    await run.cancel();
    await answer(run, "saved");
    await cli.exits(0);
    const chunks = await run.chunks({ late: true });
    assert.equal((await run.record()).status, "aborted");
    assert.deepEqual(values(chunks, "note"), ["ready", "saved"]);
    assert.deepEqual(ofType(chunks, "RUN_FINISHED"), []);
    assert.equal(ofType(chunks, "RUN_ERROR")[0].code, "aborted");
  });

  test("the wait after a result, and for a stubborn descendant, is open work", async (t) => {
    const finish = `echo '{"type":"RUN_FINISHED"}'`;
    const stubborn = `trap '' TERM; (${gate("go")}) &`;
    for (const agent of [`${finish}; ${gate("go")}`, `${stubborn} ${finish}`]) {
      const args = ["--format", "ag-ui", ...sh(agent)];
      const { box, cli, run } = await supervise(t, worker, args, limits({ grace: "1h" }));
      await run.until(({ watchdog }) => watchdog.open.length);
      box.write("go");
      await cli.exits(0);
      await acceptedMessages(await run.chunks());
    }
  });

  test("a run that failed and is then cancelled keeps the watchdog's code", async (t) => {
    const body = { timeouts: { stall: "1s", warning: "1s" }, onStall: "detach" };
    const args = ["--format", "ag-ui", ...sh("echo $$ > pid; sleep 600")];
    const { box, cli, run } = await supervise(t, worker, args, { body });
    await box.written("pid");
    await run.ended();
    await run.cancel({ reason: "enough of this" });
    await cli.exits(143);
    assert.equal((await run.chunks({ late: true })).at(-1).code, "stalled");
  });

  test("a success that came before the stop completes the run", async (t) => {
    const agent = script("ag-ui", async ({ note, finish, hang }) => {
      finish("in time");
      note("finished");
      await hang();
    });
    const { cli, run } = await supervise(t, worker, agent);
    await noted(run);
    await run.cancel();
    await cli.exits(0);
    assert.partialDeepStrictEqual(await run.record(), { status: "completed", result: "in time" });
  });

  test("a forced cancel stops the agent", async (t) => {
    const { box, cli, run } = await supervise(t, worker, sh("echo $$ > pid; exec sleep 600"));
    const pid = await box.written("pid");
    await run.cancel({ force: true });
    await cli.exits(143);
    assert.ok(!isAlive(pid));
  });

  test("a signal stops the run, and a second one cuts the grace short", async (t) => {
    const agent = sh("trap '' TERM; echo $$ > pid; while :; do sleep 1; done");
    const { box, cli, run } = await supervise(t, worker, agent, limits({ grace: "1h" }));
    await box.written("pid");
    cli.child.kill("SIGTERM");
    await cli.says(/stopping: SIGTERM/);
    cli.child.kill("SIGINT");
    await cli.exits(137);
    assert.equal((await run.record()).error.code, "interrupted");
  });

  for (const signal of ["SIGHUP", "SIGQUIT"]) {
    test(`${signal} stops the run and its descendants`, async (t) => {
      const { box, cli, run } = await supervise(t, worker, sh("sleep 60 & echo $! > pid; wait"));
      const pid = await box.written("pid");
      cli.child.kill(signal);
      await cli.exits(143);
      assert.equal((await run.record()).error.code, "interrupted");
      assert.ok(!isAlive(pid));
    });
  }

  test("a call that is open at the end is a warning, and the outcome stands", async (t) => {
    const agent = script("ag-ui", async ({ connect, publish, gate, finish }) => {
      publish(await connect());
      await gate("go");
      finish();
      process.exit(0);
    });
    const { box, cli, run } = await supervise(
      t,
      worker,
      ["--teardown-timeout", "4s", ...agent],
      limits({}),
    );
    await run.call("pending");
    box.write("go");
    await cli.exits(0);
    assert.equal((await run.record()).status, "completed");
    assert.deepEqual(warnings(await run.chunks()), ["teardown.timeout"]);
  });

  test("an agent that the watchdog detaches finishes, and its output is kept", async (t) => {
    const agent = script("ag-ui", async ({ gate, connect, publish, note, finish }) => {
      await gate("go");
      note(await publish(await connect()));
      finish();
    });
    const body = { timeouts: { stall: "2s", warning: "1s" }, onStall: "detach", tools: [PUBLISH] };
    const { box, cli, run } = await supervise(t, worker, agent, { body });
    await run.ended();
    box.write("go");
    await answer(run, "published");
    await cli.exits(0);
    assert.equal((await run.record()).error.code, "stalled");
    assert.deepEqual(values(await run.chunks({ late: true }), "note"), ["published"]);
    assert.match(cli.stderr, /had ended before the agent succeeded/);
  });
});
