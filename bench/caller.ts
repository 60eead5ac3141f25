// Calls the host tool `publish` through the supervisor's relay, and exits once it has an answer.

import assert from "node:assert/strict";
import { bearer, send } from "./client.ts";

const { RUNWARDEN_MCP_URL: url = "", RUNWARDEN_MCP_TOKEN: token = "" } = process.env;
const headers = {
  ...bearer(token),
  accept: "application/json, text/event-stream",
  "content-type": "application/json",
};
const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "publish" } };
assert.match(String(await send(url, headers, JSON.stringify(call))), /published/);
