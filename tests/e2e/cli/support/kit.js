// What a test's agent may use. It runs in the agent's process.
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export { fs, sleep };

export const emit = (line) => console.log(JSON.stringify(line));
export const note = (value) => emit({ type: "CUSTOM", name: "note", value });
export const finish = (result) => emit({ type: "RUN_FINISHED", result });
export const hang = () => sleep(600_000);

export async function gate(name) {
  while (!fs.existsSync(name)) await sleep(25);
}

export async function write(bytes) {
  if (!process.stdout.write(bytes)) await new Promise((go) => process.stdout.once("drain", go));
}

export const url = process.env.RUNWARDEN_MCP_URL;
export const authorization = `Bearer ${process.env.RUNWARDEN_MCP_TOKEN}`;

/** The official MCP client, connected to the relay. */
export async function connect() {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StreamableHTTPClientTransport } = await import(
    "@modelcontextprotocol/sdk/client/streamableHttp.js"
  );
  const client = new Client({ name: "test", version: "1" });
  const options = { requestInit: { headers: { authorization } } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), options));
  return client;
}

export async function publish(client, options) {
  const { content } = await client.callTool({ name: "publish", arguments: {} }, undefined, options);
  return content[0].text;
}
