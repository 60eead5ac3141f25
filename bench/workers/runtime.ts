import type * as runtime from "@cloudflare/workers-types/index.ts";

export type State = runtime.DurableObjectState;
export type Socket = runtime.WebSocket;
export type Namespace = runtime.DurableObjectNamespace;

declare const WebSocketPair: typeof runtime.WebSocketPair;

/**
 * Accepts a new hibernating WebSocket. Gives the object's end, and the response that carries the
 * client's end.
 */
export function accept(state: State): [Socket, Response] {
  const { 0: client, 1: server } = new WebSocketPair();
  state.acceptWebSocket(server);
  return [server, new Response(null, { status: 101, webSocket: client } as ResponseInit)];
}
