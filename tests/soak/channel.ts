// An agent's two ways to the coordinator: HTTP and the link. `send` throws if the connection breaks.

import type { Json, Run } from "../e2e/support/index.ts";
import { openSocket } from "./network.ts";

export type Message =
  | { type: "append"; offset: number; events: string }
  | { type: "heartbeat" }
  | { type: "exit"; code: number; offset: number };

export interface Channel {
  /** Gives the reply. A ping has none, so it gives any `state` frame that came before the pong. */
  send(message: Message): Promise<{ status: number; body: Json } | undefined>;
  close(): void;
}

/** Gives the headers with which an agent says that it is there: in a heartbeat, or opening a link. */
export type Greeting = () => Record<string, string>;

export const INSTANCE = { "runwarden-instance": "soak" };

export function overHttp(run: Run, signal: AbortSignal, greeting: Greeting): Channel {
  return {
    send({ type, ...rest }) {
      const headers = { ...INSTANCE, ...(type === "heartbeat" && greeting()) };
      return "events" in rest
        ? run.agent(`events?offset=${rest.offset}`, { headers, signal, body: rest.events })
        : run.agent(type, { headers, signal, body: rest });
    },
    close() {},
  };
}

export async function overLink(
  run: Run,
  signal: AbortSignal,
  greeting: Greeting,
): Promise<Channel> {
  const { socket, frames } = await openSocket(`${run.api.url}/_agent/${run.runId}/link`, signal, {
    protocols: ["runwarden.v1"],
    headers: { ...INSTANCE, ...greeting(), authorization: `Bearer ${run.agentToken}` },
  });
  return {
    async send(message) {
      socket.send(frameOf(message));
      for (let news: Json; ; ) {
        const { value, done } = await frames.next();
        if (done) throw new Error("The link closed");
        if (value === "pong") return news;
        const body = JSON.parse(value);
        news = { status: body.type === "error" ? body.status : 200, body };
        if (body.type !== "state") return news;
      }
    },
    close: () => socket.terminate(),
  };
}

function frameOf(message: Message): string {
  if (message.type === "heartbeat") return "ping";
  if (message.type === "exit") return JSON.stringify(message);
  return `{"type":"append","offset":${message.offset}}\n${message.events}`;
}
