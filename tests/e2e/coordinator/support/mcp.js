export const ACCEPT = "application/json, text/event-stream";
export const STATELESS = "2026-07-28";

export const rpc = (method, params, id = 1) => ({ jsonrpc: "2.0", id, method, params });
export const toolsCall = (name, args = {}) => rpc("tools/call", { name, arguments: args });

/** POSTs to the bridge by hand. `how` is "request" for a whole reply, "open" for a response. */
export function postMcp(run, body, { headers, how = "request", ...options } = {}) {
  return run.api[how]("POST", `/_bridge/${run.runId}`, {
    token: run.bridgeToken,
    body,
    headers: { accept: ACCEPT, ...headers },
    ...options,
  });
}

/** The same in the stateless revision. */
export function postStateless(run, message, { headers, ...options } = {}) {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const routing = {
    "mcp-protocol-version": STATELESS,
    "mcp-method": message.method,
    ...(message.params?.name && { "mcp-name": message.params.name }),
  };
  const body = { ...message, params: { ...message.params, _meta } };
  return postMcp(run, body, { headers: { ...routing, ...headers }, ...options });
}

/** The JSON-RPC response in a reply, whether that came as JSON or as SSE. */
export async function responseOf(pending) {
  const reply = await pending;
  return reply.body ?? JSON.parse([...reply.text.matchAll(/^data: ?(.+)$/gm)].at(-1)[1]);
}

async function connect({ Client }, { StreamableHTTPClientTransport }, run, t, options) {
  const client = new Client({ name: "test", version: "1.0.0" }, options);
  const requestInit = { headers: { authorization: `Bearer ${run.bridgeToken}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(run.bridgeUrl), { requestInit }));
  t.after(() => client.close());
  return client;
}

/** `@modelcontextprotocol/sdk`. Both clients are slow to load, and most files need neither. */
export async function sdkClient(run, t) {
  const client = await import("@modelcontextprotocol/sdk/client/index.js");
  const transport = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  return connect(client, transport, run, t);
}

/** `@modelcontextprotocol/client`. */
export async function newClient(run, t, mode) {
  const module = await import("@modelcontextprotocol/client");
  return connect(module, module, run, t, { versionNegotiation: { mode } });
}
