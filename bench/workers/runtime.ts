import type * as runtime from "@cloudflare/workers-types/index.ts";

export type State = runtime.DurableObjectState;
export type Socket = runtime.WebSocket;
export type Namespace = runtime.DurableObjectNamespace;

declare const WebSocketPair: typeof runtime.WebSocketPair;

/** The object's end of a new hibernating socket, and the reply that hands over the other. */
export function accept(state: State): [Socket, Response] {
  const { 0: client, 1: server } = new WebSocketPair();
  state.acceptWebSocket(server);
  return [server, new Response(null, { status: 101, webSocket: client } as ResponseInit)];
}
