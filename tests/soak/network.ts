// Clients for a network that fails.

import { on, once } from "node:events";
import { type ClientOptions, WebSocket } from "ws";
import { type Reply, sleep } from "../e2e/support/index.ts";

const PAUSE = 400;

/** Repeats `attempt` until it gives something. Only `signal` ends the wait. */
export async function persist<T>(
  signal: AbortSignal,
  attempt: () => Promise<T | undefined>,
): Promise<T> {
  for (;;) {
    const value = await attempt().catch(() => undefined);
    signal.throwIfAborted();
    if (value !== undefined) return value;
    await sleep(PAUSE, undefined, { signal });
  }
}

/** Nothing, where the reply says to try again. */
export function unlessPassing(reply: Reply): Reply | undefined {
  return reply.status >= 500 ? undefined : reply;
}

/** An open WebSocket and its text frames, which end when it closes. */
export async function openSocket(
  url: string,
  signal: AbortSignal,
  { protocols = [], ...options }: ClientOptions & { protocols?: string[] } = {},
): Promise<{ socket: WebSocket; frames: AsyncGenerator<string> }> {
  signal.throwIfAborted();
  // Uncompressed, as the supervisor's is, and so that the proxy can read acknowledgements.
  const socket = new WebSocket(url, protocols, { ...options, perMessageDeflate: false });
  socket.on("error", () => {});
  const cut = () => socket.terminate();
  signal.addEventListener("abort", cut);
  socket.on("close", () => signal.removeEventListener("abort", cut));
  const messages = on(socket, "message", { close: ["close"] });
  await once(socket, "open");
  async function* frames() {
    for await (const [data] of messages) yield String(data);
  }
  return { socket, frames: frames() };
}
