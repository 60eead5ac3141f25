import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { styleText } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { check, Receiver, type Run, sleep, until, Worker } from "../tests/e2e/support/index.ts";

const TIMEOUTS = { stall: "3s", tool: "1m", warning: "2s" };
const HUNG_TOOL = "3s";
const COLOURS = { agent: "cyan", runwarden: "yellow", app: "green" } as const;
const began = Date.now();

function tell(who: keyof typeof COLOURS, what: string): void {
  const time = `${((Date.now() - began) / 1000).toFixed(1)}s`.padStart(6);
  console.log(`${styleText("dim", time)}  ${styleText(COLOURS[who], who.padEnd(9))}  ${what}`);
}

function scene(title: string): void {
  console.log(`\n${styleText("bold", title)}`);
}

async function quietIsNotDead(run: Run): Promise<void> {
  scene("1. Quiet is not dead");
  await run.append([
    { type: "RUN_STARTED", threadId: run.threadId, runId: run.runId },
    { type: "TOOL_CALL_START", toolCallId: "c1", toolCallName: "run_tests" },
    { type: "TOOL_CALL_END", toolCallId: "c1" },
  ]);
  tell("agent", "starts the test suite, and says nothing for three stall windows");
  for (let window = 1; window <= 3; window++) {
    await sleep(3000);
    const { status, watchdog } = await run.record();
    assert.deepEqual([status, watchdog.warned], ["running", false]);
    tell(
      "runwarden",
      `${status}: ${watchdog.open[0].name} is open, so the ${watchdog.clock} clock applies`,
    );
  }
  await run.append({
    type: "TOOL_CALL_RESULT",
    messageId: "m1",
    toolCallId: "c1",
    content: "Passed",
  });
  tell("agent", "the tests pass");
}

async function aWedgedRunFails(run: Run): Promise<void> {
  scene("2. A wedged run is warned, then failed");
  tell("agent", "hangs, with nothing open");
  await run.until((record) => record.watchdog.warned || record.error);
  const warning = (await run.chunks()).find((chunk) => chunk.name === "runwarden.warning");
  tell("runwarden", `warns: ${warning.value.message}`);
  const { status, error, bridge } = await run.ended();
  assert.equal(error.code, "stalled");
  tell("runwarden", `${status} (${error.code}); the bridge is ${bridge.state}`);
}

async function theBridgeOutlivesTheRun(run: Run, mcp: Client): Promise<void> {
  scene("3. The bridge outlives the run");
  await sleep(1000);
  tell("agent", "comes back, and calls publish on its old MCP connection");
  const result = await mcp.callTool({ name: "publish", arguments: { branch: "fix-the-bug" } });
  assert.ok(!result.isError);
  const [{ text }] = result.content as [{ text: string }];
  tell("agent", `gets "${text}", sends its last message and exits`);
  await run.append({ type: "TEXT_MESSAGE_CHUNK", messageId: "m2", delta: `All done. ${text}.` });
  await run.exit();
  const { status, error, lateEvents, bridge } = await run.record();
  const last = (await run.chunks({ late: true })).findLast((chunk) => chunk.messageId === "m2");
  assert.deepEqual([error.code, lateEvents], ["stalled", 1]);
  tell("runwarden", `keeps it as a late event: "${last.delta}"`);
  tell(
    "runwarden",
    `the outcome is still ${status} (${error.code}); the bridge is ${bridge.state}`,
  );
}

async function aHungCommandIsStopped(run: Run): Promise<void> {
  scene("4. A hung command costs only that command");
  await check(run.agent("heartbeat", { headers: { "runwarden-can": "message, interrupt" } }));
  await run.append([
    { type: "RUN_STARTED", threadId: run.threadId, runId: run.runId },
    { type: "TOOL_CALL_START", toolCallId: "c1", toolCallName: "Bash" },
    { type: "TOOL_CALL_END", toolCallId: "c1" },
  ]);
  const command = spawn("sleep", ["60"]);
  const exited = once(command, "exit");
  tell("agent", `starts a command that hangs, in a new run whose tool limit is ${HUNG_TOOL}`);
  try {
    const isWarning = ({ name }: { name?: string }) => name === "runwarden.warning";
    const warning = await until(async () => (await run.chunks()).find(isWarning));
    tell("runwarden", `warns: ${warning.value.message}`);
    await until(async () => (await run.heartbeat()).messages > 0, { interval: 200 });
  } finally {
    command.kill();
  }
  const inbox = run.api.request("GET", `/_agent/${run.runId}/messages`, { token: run.agentToken });
  const [{ messageId, content, interrupt }] = (await check(inbox)).messages;
  assert.ok(interrupt);
  tell("runwarden", `interrupts the agent: "${content}"`);
  const [, signal] = await exited;
  tell("agent", `kills the command with ${signal}, reads why, and finishes another way`);
  await run.append([
    { type: "TOOL_CALL_RESULT", messageId: "m1", toolCallId: "c1", content: "Interrupted" },
    { type: "CUSTOM", name: "agent.receipt", value: { messageId } },
    { type: "RUN_FINISHED", threadId: run.threadId, runId: run.runId },
  ]);
  await run.exit();
  const { status, nudges, nudgesUsed } = await run.record();
  assert.deepEqual([status, nudgesUsed], ["completed", 1]);
  tell("runwarden", `${status}, with ${nudgesUsed} of its ${nudges} nudges used`);
}

const app = await Receiver.start(({ body }, response) => {
  tell("app", `publishes the branch ${body.args.branch}`);
  response.end(JSON.stringify({ result: "Opened pull request 42" }));
});
const worker = await Worker.start({ services: { TOOLS: app } });
const mcp = new Client({ name: "demo", version: "1.0.0" });
try {
  const { stall, tool, warning } = TIMEOUTS;
  console.log(
    `A scripted agent and the real Worker on workerd: stall ${stall}, tool ${tool}, warning ${warning}.`,
  );
  const run = await worker.createRun({
    timeouts: TIMEOUTS,
    onStall: "detach",
    tools: [{ name: "publish" }],
  });
  const requestInit = { headers: { authorization: `Bearer ${run.bridgeToken}` } };
  await mcp.connect(new StreamableHTTPClientTransport(new URL(run.bridgeUrl), { requestInit }));
  await quietIsNotDead(run);
  await aWedgedRunFails(run);
  await theBridgeOutlivesTheRun(run, mcp);
  await aHungCommandIsStopped(
    await worker.createRun({ timeouts: { ...TIMEOUTS, tool: HUNG_TOOL } }),
  );
} finally {
  await mcp.close();
  await worker.stop();
  await app.stop();
}
