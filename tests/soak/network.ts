// Clients for a network that fails.

import { on, once } from "node:events";
import { type ClientOptions, WebSocket } from "ws";
import { check, type Json, type Reply, sleep } from "../e2e/support/index.ts";

/** Repeats `attempt` until it gives a value, with `pause()` milliseconds in between. */
export async function persist<T>(
  signal: AbortSignal,
  attempt: () => Promise<T | undefined>,
  pause = () => 400,
): Promise<T> {
  for (;;) {
    const value = await attempt().catch(() => undefined);
    signal.throwIfAborted();
    if (value !== undefined) return value;
    await sleep(pause(), undefined, { signal });
  }
}

export async function waitFor(signal: AbortSignal, condition: () => boolean): Promise<void> {
  while (!condition()) await sleep(150, undefined, { signal });
}

/** Turns a 5xx reply into `undefined`, which makes `persist` try again. */
export function unlessServerError(reply: Reply): Reply | undefined {
  return reply.status >= 500 ? undefined : reply;
}

/** Repeats a request through outages, and gives the body of its reply. A refusal throws. */
export async function insist(signal: AbortSignal, request: () => Promise<Reply>): Promise<Json> {
  return check(await persist(signal, () => request().then(unlessServerError)));
}

/** An open WebSocket and its text frames, which end when it closes. */
export async function openSocket(
  url: string,
  signal: AbortSignal,
  { protocols = [], ...options }: ClientOptions & { protocols?: string[] } = {},
): Promise<{ socket: WebSocket; frames: AsyncGenerator<string> }> {
  signal.throwIfAborted();
  // The supervisor does not compress its frames either.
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
