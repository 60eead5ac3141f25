// An agent with no model. It reads AG-UI's RunAgentInput on stdin and writes AG-UI events on stdout.
import { randomUUID } from "node:crypto";
import { appendFileSync, readdirSync, readFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

interface Input {
  threadId: string;
  runId: string;
  messages: { role: string; content?: unknown }[];
}

const emit = (event: object): void => console.log(JSON.stringify(event));

async function say(text: string): Promise<void> {
  const messageId = randomUUID();
  emit({ type: "TEXT_MESSAGE_START", messageId, role: "assistant" });
  for (const delta of text.split(/(?<= )/)) {
    emit({ type: "TEXT_MESSAGE_CONTENT", messageId, delta });
    await sleep(30);
  }
  emit({ type: "TEXT_MESSAGE_END", messageId });
}

/** From START until RESULT the call is open, and the watchdog knows that silence is no stall. */
async function useTool(name: string, args: object, run: () => Promise<string>): Promise<void> {
  const toolCallId = randomUUID();
  emit({ type: "TOOL_CALL_START", toolCallId, toolCallName: name });
  emit({ type: "TOOL_CALL_ARGS", toolCallId, delta: JSON.stringify(args) });
  emit({ type: "TOOL_CALL_END", toolCallId });
  emit({ type: "TOOL_CALL_RESULT", toolCallId, messageId: randomUUID(), content: await run() });
}

/** One MCP request to the supervisor's relay. A real agent would use an MCP client. */
async function mcp<Result>(method: string, params: object): Promise<Result> {
  const response = await fetch(String(process.env.RUNWARDEN_MCP_URL), {
    method: "POST",
    headers: {
      authorization: `Bearer ${process.env.RUNWARDEN_MCP_TOKEN}`,
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
  });
  const body = await response.text();
  const { result, error } = JSON.parse(/^data: (.*)$/ms.exec(body)?.[1] ?? body);
  if (error) throw new Error(`${method}: ${error.message}`);
  return result;
}

const { threadId, runId, messages } = (await json(process.stdin)) as Input;
const request = messages.findLast((message) => message.role === "user")?.content;
const note = typeof request === "string" ? request : "(no message)";

appendFileSync("notes.jsonl", `${JSON.stringify(note)}\n`);
await say("I have noted your message. Let me look around.");
await useTool("list_files", { path: "." }, async () => readdirSync(".").join("\n"));

const [tool] = (await mcp<{ tools: { name: string }[] }>("tools/list", {})).tools;
if (tool) {
  const args = { note };
  await useTool(tool.name, args, async () => {
    const params = { name: tool.name, arguments: args };
    const { content } = await mcp<{ content: { text?: string }[] }>("tools/call", params);
    return content.map((block) => block.text ?? "").join("\n");
  });
}

const turn = readFileSync("notes.jsonl", "utf8").trimEnd().split("\n").length;
const result = `That was turn ${turn} of this thread.`;
await say(result);
emit({ type: "RUN_FINISHED", threadId, runId, result });
