// The agent's two ways to the coordinator. Either throws once it is broken.

import type { Json, Run } from "../e2e/support/index.ts";
import { openSocket } from "./network.ts";

export type Message =
  | { type: "append"; offset: number; events: string }
  | { type: "heartbeat" }
  | { type: "exit"; code: number; offset: number };

export interface Channel {
  /** The acknowledgement or the refusal. A ping has neither, unless news came meanwhile. */
  send(message: Message): Promise<{ status: number; body: Json } | undefined>;
  close(): void;
}

const INSTANCE = { "runwarden-instance": "soak" };

export function overHttp(run: Run, signal: AbortSignal): Channel {
  const options = { headers: INSTANCE, signal };
  return {
    send: ({ type, ...rest }) =>
      "events" in rest
        ? run.agent(`events?offset=${rest.offset}`, { ...options, body: rest.events })
        : run.agent(type, { ...options, body: rest }),
    close() {},
  };
}

export async function overLink(run: Run, signal: AbortSignal): Promise<Channel> {
  const { socket, frames } = await openSocket(`${run.api.url}/_agent/${run.runId}/link`, signal, {
    protocols: ["runwarden.v1"],
    headers: { ...INSTANCE, authorization: `Bearer ${run.agentToken}` },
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
