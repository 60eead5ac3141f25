import type { Json } from "../e2e/support/index.ts";
import type { Answer, Call } from "./ledger.ts";

export const MCP_HEADERS = {
  accept: "application/json, text/event-stream",
  "content-type": "application/json",
  "mcp-protocol-version": "2025-11-25",
};

export function mcpRequest({ tool, key }: Call): Json {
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
