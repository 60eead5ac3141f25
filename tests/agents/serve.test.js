import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { test } from "node:test";
import {
  acceptedMessages,
  ofType,
  PUBLISH,
  planRunner,
  startWorker,
  values,
  warnings,
} from "../e2e/cli/support/index.js";
import { AGENTS, prepare } from "./agents.js";
import { DRIVERS } from "./drivers.js";
import { USAGE } from "./model.js";
import { AgentSandbox } from "./sandbox.js";

for (const driver of DRIVERS) {
  const { name } = driver;
  const agent = AGENTS[name];

  test(`${driver.title} takes turns on one thread, and goes on when its conversation is deleted`, async (t) => {
    const box = new AgentSandbox(t);
    const runner = await planRunner();
    const { model, env } = await prepare(t, name, box, [
      { call: agent.shell("echo apricot > fruit") },
      { call: agent.hostTool("publish", {}) },
      { text: "First turn done." },
      { call: agent.shell("cat fruit") },
      { text: "Second turn done." },
      { text: "Third turn done." },
    ]);
    const args = JSON.stringify([...driver.args, ...agent.extra]);
    box.write("runner.toml", `[agent]\nname = "${name}"\nargs = ${args}`);
    await box.serve(runner, "runner.toml", [], env);
    const worker = await startWorker({ vars: runner.vars }, t);
    const turn = (content, history = []) => {
      const tools = [{ ...PUBLISH, approval: true }];
      return worker.createRun({
        threadId: "t",
        tools,
        messages: [...history, { id: content, role: "user", content }],
      });
    };
    const [first, second] = [await turn("Pick a fruit."), await turn("Which was it?")];

    const { callId } = await first.call("approval");
    assert.equal((await second.record()).phase, "queued");
    await first.answer(callId, { approve: true });
    await first.call("pending");
    await first.answer(callId, { result: "published" });

    assert.equal((await first.ended()).result, "First turn done.");
    const ended = await second.ended();
    assert.equal(ended.result, "Second turn done.", JSON.stringify(ended.error));
    assert.partialDeepStrictEqual(ended.usage, [{ inputTokens: 2 * USAGE.input }]);
    const logs = [await first.chunks(), await second.chunks()];
    if (agent.knowsPrices) {
      const [three, two] = logs.map((chunks) => values(chunks, "supervisor.usage").at(-1).costUsd);
      assert.equal((two / three).toFixed(3), "0.667", "the cost is not this run's share");
    }
    assert.match(ofType(logs[1], "TOOL_CALL_RESULT")[0].content, /apricot/);
    assert.deepEqual(...logs.map((chunks) => values(chunks, "agent.conversation")));
    assert.match(
      JSON.stringify(model.requests.at(-1)),
      /Pick a fruit\..*First turn done\..*Which was it\?/,
    );

    rmSync(box.path(`home/${agent.conversations}`), { recursive: true });
    const third = await turn("And now?", [
      { id: "u", role: "user", content: "From the history." },
      { id: "a", role: "assistant", content: "Noted." },
    ]);
    assert.equal((await third.ended()).result, "Third turn done.");
    logs.push(await third.chunks());
    const unusual = (chunks) => warnings(chunks).filter((code) => !driver.warnings.includes(code));
    assert.deepEqual(logs.map(unusual), [[], [], ["conversation.lost"]]);
    assert.match(JSON.stringify(model.requests.at(-1)), /From the history\..*And now\?/);
    for (const chunks of logs) await acceptedMessages(chunks);
  });
}
