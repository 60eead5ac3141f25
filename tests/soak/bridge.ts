import type { Json } from "../e2e/support/index.ts";
import { type Answer, DENIAL, type Outcome } from "./ledger.ts";

export const MCP_HEADERS = {
  accept: "application/json, text/event-stream",
  "content-type": "application/json",
  "mcp-protocol-version": "2025-11-25",
};

type Request = { tool: string; key: string };

export function mcpRequest({ tool, key }: Request): Json {
  const params = { name: tool, arguments: { key } };
  return { jsonrpc: "2.0", id: 1, method: "tools/call", params };
}

/** The answer in a whole reply, JSON or SSE. A stream that ended early has none. */
export function mcpAnswer(status: number, text: string): Answer | undefined {
  if (status !== 200) return { error: `HTTP ${status}: ${text}` };
  const messages = text.startsWith("{") ? [text] : (text.match(/(?<=^data: ?)\{.*/gm) ?? []);
  const reply = messages.map((message) => JSON.parse(message)).find(({ id }) => id === 1);
  if (!reply) return undefined;
  if (reply.error) return { error: reply.error.message };
  const said = reply.result.content[0].text;
  return reply.result.isError ? { error: said } : { result: said };
}

/** Calls a tool from under a supervisor. Its relay retries through outages, so this does not. */
export async function callRelay(call: Request, signal?: AbortSignal): Promise<Answer> {
  const { RUNWARDEN_MCP_URL: url = "", RUNWARDEN_MCP_TOKEN: token } = process.env;
  const headers = { ...MCP_HEADERS, authorization: `Bearer ${token}` };
  const body = JSON.stringify(mcpRequest(call));
  const reply = await fetch(url, { method: "POST", headers, body, signal });
  return mcpAnswer(reply.status, await reply.text()) ?? { error: "the relay hung up" };
}

/** What the answer to a call that needed approval means. Any error but these three throws. */
export function outcomeOf(answer: Answer): Outcome {
  if (!("error" in answer)) return "allowed";
  if (answer.error.includes(DENIAL)) return "denied";
  if (answer.error.includes("its outcome is unknown")) return "cut off";
  // At an interrupt, the coordinator fails the call and the relay cancels it. Either may be first.
  if (/interrupt|cancel/.test(answer.error)) return "interrupted";
  throw new Error(`An approval ended with: ${answer.error}`);
}
