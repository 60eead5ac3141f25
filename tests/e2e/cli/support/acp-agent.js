// A scripted agent that speaks the Agent Client Protocol. It appends each prompt to `prompts.jsonl`
// in its working folder, obeys each line of it that is one of `COMMANDS`, and then says what it heard.
import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const replies = new Map();
let sessionId;
let relay;
let turn;

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const update = (update) => send({ method: "session/update", params: { sessionId, update } });
const say = (text) =>
  update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });

function request(method, params) {
  const id = randomUUID();
  send({ id, method, params });
  return new Promise((resolve) => replies.set(id, resolve));
}

/** Shows `work` as a tool call, whose result is the text that `work` gives. */
async function tool(title, rawInput, work) {
  const toolCall = { toolCallId: randomUUID(), title, kind: "other", rawInput };
  update({ sessionUpdate: "tool_call", status: "pending", ...toolCall });
  const text = await work(toolCall);
  const content = [{ type: "content", content: { type: "text", text } }];
  const { toolCallId } = toolCall;
  update({ sessionUpdate: "tool_call_update", toolCallId, status: "completed", content });
  say(`${text}\n`);
}

const COMMANDS = {
  /** Works until a file exists, or the turn is cancelled. */
  wait: (file) =>
    tool("wait", { file }, async () => {
      while (!existsSync(file) && !turn.isCancelled) await sleep(10);
      return "waited";
    }),
  /** Asks for permission to run a command, and says `allow`, `reject` or `cancelled`. */
  ask: (command) =>
    tool("shell", { command }, async (toolCall) => {
      const option = (optionId) => ({ optionId, name: optionId, kind: `${optionId}_once` });
      const options = ["allow", "reject"].map(option);
      const params = { sessionId, toolCall, options };
      const { outcome } = (await request("session/request_permission", params)).result;
      return outcome.optionId ?? outcome.outcome;
    }),
  /** Calls a host tool, and says the reply. It waits for that even if the turn is cancelled. */
  call: (name) =>
    tool(`runwarden_${name}`, {}, async () => {
      const headers = Object.fromEntries(relay.headers.map(({ name, value }) => [name, value]));
      const params = { name, arguments: {} };
      const response = await fetch(relay.url, {
        method: "POST",
        headers: { ...headers, "content-type": "application/json", accept: "application/json" },
        body: JSON.stringify({ jsonrpc: "2.0", id: randomUUID(), method: "tools/call", params }),
      });
      const { result, error } = await response.json();
      return error?.message ?? result.content[0].text;
    }),
  /** Sends the client a request, and says the code of the error that it gets. */
  request: async (method) => say(`${(await request(method, { sessionId })).error.code}\n`),
  print: (text) => console.log(text),
  exit: (code) => process.exit(Number(code)),
};

function open(id, { mcpServers }) {
  sessionId = id;
  [relay] = mcpServers;
}

const METHODS = {
  initialize: () => ({
    protocolVersion: 1,
    agentCapabilities: {
      loadSession: true,
      mcpCapabilities: { http: true },
      promptCapabilities: { image: true },
    },
  }),
  "session/new"(params) {
    open(randomUUID(), params);
    writeFileSync(`${sessionId}.session`, "");
    return { sessionId };
  },
  "session/load"(params) {
    if (!existsSync(`${params.sessionId}.session`)) {
      throw Object.assign(new Error("Session not found"), { code: -32002 });
    }
    open(params.sessionId, params);
    return {};
  },
  async "session/prompt"({ prompt }) {
    const text = prompt.map((part) => part.text ?? `[${part.type}]`).join("\n");
    const at = performance.timeOrigin + performance.now();
    appendFileSync("prompts.jsonl", `${JSON.stringify({ sessionId, text, at })}\n`);
    turn = { isCancelled: false };
    for (const [, name, argument] of text.matchAll(/^(\w+) (.*)$/gm)) {
      if (Object.hasOwn(COMMANDS, name)) await COMMANDS[name](argument);
      if (turn.isCancelled) return { stopReason: "cancelled" };
    }
    say(`heard: ${text}`);
    return { stopReason: "end_turn" };
  },
  "session/cancel"() {
    if (turn) turn.isCancelled = true;
  },
};

async function handle({ id, method, params, ...reply }) {
  if (!method) return replies.get(id)?.(reply);
  try {
    if (!METHODS[method]) throw Object.assign(new Error("Method not found"), { code: -32601 });
    const result = await METHODS[method](params);
    if (id !== undefined) send({ id, result });
  } catch ({ code, message }) {
    if (id !== undefined) send({ id, error: { code: code ?? -32603, message } });
  }
}

createInterface({ input: process.stdin }).on("line", (line) => handle(JSON.parse(line)));
