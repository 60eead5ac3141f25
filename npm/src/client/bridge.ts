import type { JsonObject, ToolResult } from "../wire.ts";
import { Http, type HttpOptions, type KeyedOptions, keyedPost } from "./http.ts";
import { baseUrl } from "./text.ts";

export interface BridgeOptions extends HttpOptions {
  bridgeUrl: string;
  bridgeToken: string;
}

/** Calls a run's host tools. A call may wait for a person, so it has no time limit here. */
export class BridgeClient {
  readonly #mcp: Http;
  readonly #toolExec: Http;

  /** A launch, or the reply of `createRun`, has the two options that are required. */
  constructor(options: BridgeOptions) {
    const url = baseUrl("bridgeUrl", options.bridgeUrl);
    this.#mcp = new Http(url, options.bridgeToken, options);
    url.pathname = url.pathname.replace(/\/_bridge(\/[^/]+)\/*$/, "/tool-exec$1");
    this.#toolExec = new Http(url, options.bridgeToken, options);
  }

  /** After a cut it rejoins the same call. A call that fails throws `tool_failed`. */
  call(name: string, args: JsonObject = {}, options?: KeyedOptions): Promise<ToolResult> {
    const exchange = keyedPost("", { name, args }, options);
    return this.#toolExec.json({ ...exchange, timeoutMs: Infinity, rejoins: true });
  }

  /** Sends one MCP message. The response is JSON, or SSE if a call takes over a second. */
  mcp(
    message: JsonObject,
    options: KeyedOptions & { protocolVersion?: string } = {},
  ): Promise<Response> {
    const exchange = keyedPost("", message, options);
    const headers = {
      ...exchange.headers,
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": options.protocolVersion,
    };
    return this.#mcp.response({ ...exchange, headers });
  }
}
