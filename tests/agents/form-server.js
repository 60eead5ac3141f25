// An MCP server on stdio. Its one tool asks the user for a colour, and returns what it was told.
import { createInterface } from "node:readline";

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
let callId;

for await (const line of createInterface(process.stdin)) {
  const { id, method, params, result } = JSON.parse(line);
  if (method === "initialize") {
    const { protocolVersion } = params;
    const serverInfo = { name: "paints", version: "1" };
    send({ id, result: { protocolVersion, serverInfo, capabilities: { tools: {} } } });
  } else if (method === "tools/list") {
    send({ id, result: { tools: [{ name: "paint", inputSchema: { type: "object" } }] } });
  } else if (method === "tools/call") {
    callId = id;
    const requestedSchema = { type: "object", properties: { colour: { type: "string" } } };
    const form = { message: "Which colour?", requestedSchema };
    send({ id: "form", method: "elicitation/create", params: form });
  } else if (id === "form") {
    const text = `painted ${result.content?.colour}`;
    send({ id: callId, result: { content: [{ type: "text", text }] } });
  } else if (id !== undefined) {
    send({ id, error: { code: -32601, message: "Method not found" } });
  }
}
