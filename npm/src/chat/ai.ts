// Serves a thread to the Vercel AI SDK's `useChat`. A turn streams as one assistant message.
import type { DynamicToolUIPart, FileUIPart, TextUIPart, UIMessage, UIMessageChunk } from "ai";
import type { Runwarden } from "../client/runwarden.ts";
import { invalidRequest } from "../error.ts";
import type { JsonObject } from "../wire.ts";
import type { TurnEvent } from "./follow.ts";
import type { Call, Turn } from "./history.ts";
import { isObject, jsonOrText, type MediaPart, type Part } from "./message.ts";
import { serveChat } from "./serve.ts";
import { sseFrame } from "./sse.ts";
import type { Chat } from "./thread.ts";

export type { TurnState } from "./follow.ts";
export type { Chat, ChatRun } from "./thread.ts";

/** The thread is the one given here. The chat's id in a request is ignored. */
export function aiChat(runwarden: Runwarden, threadId: string): Chat {
  return serveChat(runwarden, threadId, {
    content,
    history: ({ turns, activeRunId }) => ({
      messages: turns.flatMap((turn) => messagesOf(turn, turn === turns.at(-1))),
      activeRunId,
    }),
    async *frames(turn) {
      for await (const event of turn) yield* chunksOf(event).map((chunk) => sseFrame(chunk));
      yield "data: [DONE]\n\n";
    },
    streamHeaders: { "x-vercel-ai-ui-message-stream": "v1" },
  });
}

/** The agent runs its tools, so the browser neither knows their types nor is asked to run them. */
const AGENT_TOOL = { dynamic: true, providerExecuted: true };

function chunksOf(event: TurnEvent): UIMessageChunk[] {
  switch (event.type) {
    case "run": {
      const messageMetadata = { runId: event.runId, status: "running" };
      // The client replaces the message that has this id, so a replay repeats no word.
      return event.runId === event.turnId
        ? [{ type: "start", messageId: event.turnId, messageMetadata }]
        : [{ type: "start-step" }, { type: "message-metadata", messageMetadata }];
    }
    case "text-start":
    case "text-end":
    case "reasoning-start":
    case "reasoning-end":
      return [{ type: event.type, id: event.id }];
    case "text-delta":
    case "reasoning-delta":
      return [{ type: event.type, id: event.id, delta: event.delta }];
    case "call-start":
      return [
        { type: "tool-input-start", toolCallId: event.id, toolName: event.name, ...AGENT_TOOL },
      ];
    case "call-delta":
      return [{ type: "tool-input-delta", toolCallId: event.id, inputTextDelta: event.delta }];
    case "call-end": {
      const call = { toolCallId: event.id, toolName: event.name, input: inputOf(event.args) };
      return [{ type: "tool-input-available", ...call, ...AGENT_TOOL }];
    }
    case "result": {
      const call = { toolCallId: event.id, ...AGENT_TOOL };
      return event.isError
        ? [{ type: "tool-output-error", ...call, errorText: event.content }]
        : [{ type: "tool-output-available", ...call, output: jsonOrText(event.content) }];
    }
    case "correction":
      return [{ type: "steering-message", id: event.id, parts: event.parts.map(toUiPart) }];
    case "custom":
      return [{ type: `data-${event.name}`, data: event.value ?? null, transient: true }];
    case "end": {
      const { state } = event;
      if (!state.error) return [{ type: "finish", finishReason: "stop", messageMetadata: state }];
      // The client ignores an `abort` chunk, so a cancelled run is an error too.
      return [
        { type: "finish", finishReason: "error", messageMetadata: state },
        { type: "error", errorText: state.error.message },
      ];
    }
    case "cut":
      return [{ type: "error", errorText: event.error.message }];
  }
}

function messagesOf({ id, state, messages }: Turn, isLast: boolean): UIMessage[] {
  const list: UIMessage[] = [];
  for (const said of messages) {
    if (said.role === "user") {
      const metadata = said.undelivered ? { undelivered: true } : undefined;
      list.push({ id: said.id, role: "user", parts: said.parts.map(toUiPart), metadata });
      continue;
    }
    if (list.at(-1)?.role !== "assistant") {
      list.push({ id: `${id}-${list.length}`, role: "assistant", parts: [], metadata: state });
    }
    const text: TextUIPart[] = said.text ? [{ type: "text", text: said.text, state: "done" }] : [];
    list.at(-1)?.parts.push(...text, ...said.calls.map(toolPart));
  }
  // An empty message carries a failure, or keeps a replay's place ahead of queued messages.
  const last = list.at(-1);
  if (last?.role === "assistant") last.id = id;
  else if (state.error || (state.status === "running" && !isLast)) {
    list.push({ id, role: "assistant", parts: [], metadata: state });
  }
  return list;
}

function toolPart({ id, name, args, result }: Call): DynamicToolUIPart {
  const call = {
    type: "dynamic-tool" as const,
    toolCallId: id,
    toolName: name,
    input: inputOf(args),
    providerExecuted: true,
  };
  if (!result) return { ...call, state: "input-available" };
  return result.isError
    ? { ...call, state: "output-error", errorText: result.content }
    : { ...call, state: "output-available", output: jsonOrText(result.content) };
}

function inputOf(args: string): unknown {
  return jsonOrText(args || "{}");
}

function content({ parts }: JsonObject): unknown {
  if (!Array.isArray(parts)) throw invalidRequest("The user's message needs `parts`.");
  const all = parts.map(fromUiPart);
  return all.length === 1 && all[0]?.type === "text" ? all[0].text : all;
}

function fromUiPart(part: unknown): Part {
  const { type, text, url, mediaType, filename } = isObject(part) ? part : ({} as JsonObject);
  if (type === "text" && typeof text === "string") return { type, text };
  if (type !== "file" || typeof url !== "string" || typeof mediaType !== "string") {
    throw invalidRequest(`A part must be a whole text or file, but one has the type "${type}".`);
  }
  const kinds = ["image", "audio", "video"] as const;
  const dataPrefix = /^data:[^,]*;base64,/.exec(url)?.[0];
  const source: MediaPart["source"] = dataPrefix
    ? { type: "data", value: url.slice(dataPrefix.length), mimeType: mediaType }
    : { type: "url", value: url, mimeType: mediaType };
  return {
    type: kinds.find((kind) => mediaType.startsWith(`${kind}/`)) ?? "document",
    source,
    metadata: typeof filename === "string" ? { filename } : undefined,
  };
}

function toUiPart(part: Part): TextUIPart | FileUIPart {
  if (part.type === "text") return part;
  const { type, value, mimeType: mediaType = "application/octet-stream" } = part.source;
  const url = type === "data" ? `data:${mediaType};base64,${value}` : value;
  return { type: "file", mediaType, url, filename: part.metadata?.filename };
}
