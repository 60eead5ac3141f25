// Released supervisors are baked into sandbox images, and a new one may meet a coordinator that
// has not been upgraded. Each test here runs both ways round.

import assert from "node:assert/strict";
import { it } from "node:test";
import {
  acceptedMessages,
  gate,
  logged,
  ofType,
  output,
  PUBLISH,
  planRunner,
  Sandbox,
  script,
  sh,
  startWorker,
  startWorkers,
  together,
  values,
} from "../e2e/cli/support/index.js";
import { CURRENT, RELEASED } from "./builds.js";

const PAIRS = {
  "the released supervisor with the current Worker": [RELEASED.cli, CURRENT.worker],
  "the current supervisor with the released Worker": [CURRENT.cli, RELEASED.worker],
};

const printed = (run, text) =>
  logged(run, ({ name, value }) => name === "agent.output" && value.text === text);

const workers = await startWorkers(PAIRS, ([, build]) => ({ build }));

for (const [pair, [binary, build]] of Object.entries(PAIRS)) {
  const shared = workers[pair];

  async function supervise(t, args, { worker = shared, body } = {}) {
    const box = new Sandbox(t, binary);
    const run = await worker.createRun(body);
    return { box, run, cli: box.join(run, args) };
  }

  /** Runs one of the commands for people, and gives what it printed. */
  async function command(box, args, exitCode = 0) {
    const cli = box.start(args, { RUNWARDEN_URL: shared.url, RUNWARDEN_API_KEY: shared.key });
    await cli.exits(exitCode);
    return cli.stdout;
  }

  together(pair, () => {
    it("creates a run and reports its lines and its exit", async (t) => {
      const { cli, run } = await new Sandbox(t, binary).create(shared, sh("echo é; exit 3"));
      await cli.exits(3);
      assert.partialDeepStrictEqual(await run.record(), {
        status: "failed",
        error: { code: "agent_exited" },
        agent: { exit: { code: 3 } },
        bridge: { state: "closed" },
      });
      assert.deepEqual(output(await run.chunks()), ["é"]);
    });

    it("passes on AG-UI events and the result", async (t) => {
      const agent = script("ag-ui", ({ emit, finish }) => {
        emit({ type: "TEXT_MESSAGE_START", messageId: "m", role: "assistant" });
        emit({ type: "TEXT_MESSAGE_CONTENT", messageId: "m", delta: "Hello" });
        emit({ type: "TEXT_MESSAGE_END", messageId: "m" });
        finish({ answer: 42 });
      });
      const { cli, run } = await supervise(t, agent);
      await cli.exits(0);
      const { status, result } = await run.record();
      assert.deepEqual({ status, result }, { status: "completed", result: { answer: 42 } });
      const messages = await acceptedMessages(await run.chunks());
      assert.partialDeepStrictEqual(messages, [{ role: "assistant", content: "Hello" }]);
    });

    it("relays a host tool's call, which a person approves", async (t) => {
      const agent = script("ag-ui", async ({ connect, publish, finish }) => {
        const client = await connect();
        const { tools } = await client.listTools();
        finish([tools[0].name, await publish(client)]);
        await client.close();
      });
      const body = { tools: [{ ...PUBLISH, approval: true }] };
      const { box, cli, run } = await supervise(t, agent, { body });
      await run.call("approval");
      assert.match(await command(box, ["show", run.runId]), /publish awaiting approval/);
      await command(box, ["approve", run.runId]);
      await run.answer((await run.call("pending")).callId, { result: "published" });
      await cli.exits(0);
      assert.deepEqual((await run.record()).result, ["publish", "published"]);
    });

    it("loses no event and no call when the coordinator restarts", async (t) => {
      const worker = await startWorker({ build }, t);
      const agent = script("ag-ui", async ({ connect, publish, note, finish, gate, fs }) => {
        const client = await connect();
        note("before");
        const answer = publish(client);
        await gate("down");
        note("during");
        fs.writeFileSync("noted", "yes");
        note(await answer);
        finish();
        await client.close();
      });
      const { box, cli, run } = await supervise(t, agent, { worker, body: { tools: [PUBLISH] } });
      const { callId } = await run.call("pending");
      await worker.kill();
      box.write("down");
      await box.written("noted");
      await worker.restart();
      await run.answer(callId, { result: "after" });
      await cli.exits(0);
      assert.deepEqual(values(await run.chunks(), "note"), ["before", "during", "after"]);
      assert.equal((await run.calls()).length, 1);
    });

    it("sends a spool that was kept during an outage", async (t) => {
      const worker = await startWorker({ build }, t);
      const agent = ["--teardown-timeout", "1s", ...sh(`echo one; ${gate("down")}; echo two`)];
      const { box, cli, run } = await supervise(t, agent, { worker });
      await printed(run, "one");
      await worker.kill();
      box.write("down");
      const [, spool] = await cli.says(/runwarden send '(.*)'/);
      await cli.ended;
      await worker.restart();
      await box.start(["send", spool]).exits(0);
      assert.equal((await run.record()).status, "completed");
      assert.deepEqual(output(await run.chunks()), ["one", "two"]);
    });

    it("stops its agent when the run is cancelled", async (t) => {
      const agent = sh(`trap 'echo bye; exit 1' TERM; echo ready; ${gate("never")}`);
      const { box, cli, run } = await supervise(t, agent);
      await printed(run, "ready");
      await command(box, ["cancel", run.runId, "--reason", "enough"]);
      await cli.ended;
      assert.partialDeepStrictEqual(await run.record(), {
        status: "aborted",
        agent: { state: "exited" },
      });
      assert.ok(output(await run.chunks()).includes("bye"));
      await command(box, ["tail", run.runId], 3);
    });

    it("stops its agent when the watchdog fails the run", async (t) => {
      const agent = script("ag-ui", ({ note, hang }) => {
        note("started");
        return hang();
      });
      const { box, cli, run } = await supervise(t, agent);
      await logged(run, ({ name }) => name === "note");
      await run.patch({ timeouts: { stall: "1s", warning: "1m" } });
      await run.until(({ watchdog }) => watchdog.warned);
      assert.match(await command(box, ["show", run.runId]), /warned \(stall\)/);
      await run.patch({ timeouts: { warning: "1s" } });
      await cli.ended;
      assert.partialDeepStrictEqual(await run.record(), {
        error: { code: "stalled" },
        agent: { state: "exited" },
      });
      assert.match(await command(box, ["tail", run.runId], 1), /stalled/);
    });

    it("lists, shows, extends and tails a run", async (t) => {
      const agent = sh(`echo first; ${gate("go")}; echo second`);
      const { box, run } = await supervise(t, agent, { body: { threadId: "listed" } });
      await printed(run, "first");
      const tail = command(box, ["tail", run.runId]);
      const listed = JSON.parse(await command(box, ["ls", "--thread", "listed", "--json"]));
      assert.partialDeepStrictEqual(listed, [{ runId: run.runId, status: "running" }]);
      assert.ok((await command(box, ["ls", "--thread", "listed"])).includes(run.runId));
      assert.match(await command(box, ["show", run.runId]), /^sh open for/);
      await command(box, ["extend", run.runId, "1h", "--clock", "tool"]);
      assert.equal((await run.record()).timeouts.tool, "2h");
      box.write("go");
      assert.match(await tail, /first[\s\S]*second/);
      const record = JSON.parse(await command(box, ["show", run.runId, "--json"]));
      assert.equal(record.status, "completed");
    });

    it("serves launches, and keeps a thread's folder between them", async (t) => {
      const box = new Sandbox(t, binary);
      const runner = await planRunner();
      box.write("runner.toml", `[agent]\nrun = 'cat >> said; echo >> said; cat said'`);
      await box.serve(runner, "runner.toml");
      const worker = await startWorker({ build, vars: runner.vars }, t);
      const turn = (content) =>
        worker.createRun({ threadId: "t", messages: [{ id: content, role: "user", content }] });
      await turn("one");
      const second = await turn("two");
      assert.equal((await second.ended()).status, "completed");
      const chunks = await second.chunks();
      assert.deepEqual(output(chunks), ["one", "two"]);
      assert.equal(ofType(chunks, "RUN_FINISHED").length, 1);
    });
  });
}
