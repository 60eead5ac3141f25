// A stand-in for a coding agent, with a script in the place of a model. It speaks the Agent Client
// Protocol, which is JSON-RPC on stdin and stdout.
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

const sessionId = randomUUID();
let onPermission: (choice: string) => void;
let isFirstTurn = true;

const send = (message: object) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const update = (update: object) =>
  send({ method: "session/update", params: { sessionId, update } });
const say = (text: string) =>
  update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });

async function useTool(title: string, rawInput: object, work: (call: object) => Promise<string>) {
  const call = { toolCallId: randomUUID(), title, rawInput };
  update({ sessionUpdate: "tool_call", status: "pending", ...call });
  const content = [{ type: "content", content: { type: "text", text: await work(call) } }];
  update({ sessionUpdate: "tool_call_update", status: "completed", ...call, content });
}

function askPermission(toolCall: object): Promise<string> {
  const options = ["allow", "reject"].map((id) => ({ optionId: id, name: id, kind: `${id}_once` }));
  const params = { sessionId, toolCall, options };
  send({ id: randomUUID(), method: "session/request_permission", params });
  return new Promise((resolve) => {
    onPermission = resolve;
  });
}

function shell(command: string): string {
  const { stdout, stderr } = spawnSync(command, { shell: true, encoding: "utf8" });
  return stdout + stderr;
}

/** Plays one turn, and gives the reason why it stopped. */
async function takeTurn(prompt: string): Promise<string> {
  let greeting = /["“]([\p{L} ]+)["”]/u.exec(prompt)?.[1];
  if (isFirstTurn) {
    isFirstTurn = false;
    greeting ??= "Hello";
    say("I will look at the repository first.");
    // Real agents print credentials by accident. The supervisor masks this one.
    const command = 'cat greet.ts; echo "Cloned with $GIT_TOKEN"';
    await useTool("shell", { command }, async () => shell(command));
  }
  if (!greeting) {
    say('I am only a script. I understand a greeting in double quotes, such as "Howdy".');
    return "end_turn";
  }

  say(`I will change the greeting to ${greeting}, and then check it.`);
  const source = `export const greet = (name: string): string => \`${greeting}, \${name}!\`;\n`;
  await useTool("edit", { path: "greet.ts" }, async () => {
    writeFileSync("greet.ts", source);
    return source;
  });
  const command = "node check.ts";
  let choice = "";
  await useTool("shell", { command }, async (call) => {
    choice = await askPermission(call);
    return choice === "allow" ? shell(command) : "Not run.";
  });
  if (choice === "cancelled") return "cancelled";
  say(`The greeting is now ${greeting}.`);
  return "end_turn";
}

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params, result } = JSON.parse(line);
  if (!method) {
    onPermission(result?.outcome.optionId ?? "cancelled");
  } else if (method === "initialize") {
    const agentCapabilities = { mcpCapabilities: { http: true } };
    send({ id, result: { protocolVersion: 1, agentCapabilities } });
  } else if (method === "session/new") {
    send({ id, result: { sessionId } });
  } else if (method === "session/prompt") {
    const prompt = params.prompt.map((part: { text?: string }) => part.text).join("\n");
    send({ id, result: { stopReason: await takeTurn(prompt) } });
  } else if (id !== undefined) {
    send({ id, error: { code: -32601, message: "Method not found" } });
  }
});
