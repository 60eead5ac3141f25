// Serves a thread to TanStack AI's `useChat`, with `fetchServerSentEvents` and `persistence: true`.
import type { Runwarden } from "../client/runwarden.ts";
import type { JsonObject } from "../wire.ts";
import type { TurnEvent } from "./follow.ts";
import type { Call, Turn } from "./history.ts";
import { jsonOrText, type Part } from "./message.ts";
import { serveChat } from "./serve.ts";
import { sseFrame } from "./sse.ts";
import type { Chat } from "./thread.ts";

export type { TurnState } from "./follow.ts";
export type { Chat, ChatRun } from "./thread.ts";

/** The thread is the one given here. The `threadId` in a request is ignored. */
export function tanstackChat(runwarden: Runwarden, threadId: string): Chat {
  return serveChat(runwarden, threadId, {
    content: (message) => message.content,
    history: ({ turns, activeRunId }) => ({
      messages: turns.flatMap(messagesOf),
      activeRun: activeRunId && { runId: activeRunId },
    }),
    // An event's id is its number in the turn, so a client that reconnects is sent the rest.
    async *frames(turn, { request, ...ids }) {
      const seen = Number(request.headers.get("last-event-id")) || 0;
      // After a reload the client waits only 2 s for an event, so this one needs no coordinator.
      let count = 1;
      if (count > seen) yield sseFrame({ type: "RUN_STARTED", ...ids }, count);
      for await (const event of keepReasoningApart(turn)) {
        for (const chunk of chunksOf(event, ids)) {
          // A cut has no place in the turn, and can come before the client's last event.
          if (event.type === "cut") yield sseFrame(chunk);
          else if (++count > seen) yield sseFrame(chunk, count);
        }
      }
    },
  });
}

/**
 * The client adds reasoning to the newest message. If that is a text that is still growing, it
 * shows the text twice. So reasoning that something has interrupted goes on in a new message.
 */
async function* keepReasoningApart(turn: AsyncIterable<TurnEvent>): AsyncGenerator<TurnEvent> {
  let open: { given: string; id: string } | undefined;
  let count = 0;
  for await (const event of turn) {
    const given = event.type === "reasoning-delta" ? event.id : undefined;
    const interrupts = ["text-start", "call-start", "reasoning-end"].includes(event.type);
    if (open && (interrupts || (given && given !== open.given))) {
      yield { type: "reasoning-end", id: open.id };
      open = undefined;
    }
    if (event.type === "reasoning-delta") {
      if (!open) {
        open = { given: event.id, id: `${event.id}:${count++}` };
        yield { type: "reasoning-start", id: open.id };
      }
      yield { ...event, id: open.id };
    } else if (event.type !== "reasoning-start" && event.type !== "reasoning-end") {
      yield event;
    }
  }
}

function chunksOf(event: TurnEvent, ids: { threadId: string; runId: string }): JsonObject[] {
  switch (event.type) {
    case "run":
      return [{ type: "CUSTOM", name: "runwarden.run", value: { runId: event.runId } }];
    case "text-start":
      return [{ type: "TEXT_MESSAGE_START", messageId: event.id, role: "assistant" }];
    case "text-delta":
      return [{ type: "TEXT_MESSAGE_CONTENT", messageId: event.id, delta: event.delta }];
    case "text-end":
      return [{ type: "TEXT_MESSAGE_END", messageId: event.id }];
    case "reasoning-start":
      return [
        ...emptyMessage(`${event.id}:reasoning`),
        { type: "REASONING_MESSAGE_START", messageId: event.id, role: "reasoning" },
      ];
    case "reasoning-delta":
      return [{ type: "REASONING_MESSAGE_CONTENT", messageId: event.id, delta: event.delta }];
    case "reasoning-end":
      return [{ type: "REASONING_MESSAGE_END", messageId: event.id }];
    case "call-start": {
      const parentMessageId = `${event.id}:call`;
      return [
        ...emptyMessage(parentMessageId),
        {
          type: "TOOL_CALL_START",
          toolCallId: event.id,
          toolCallName: event.name,
          parentMessageId,
        },
      ];
    }
    case "call-delta":
      return [{ type: "TOOL_CALL_ARGS", toolCallId: event.id, delta: event.delta }];
    case "call-end":
      return [{ type: "TOOL_CALL_END", toolCallId: event.id }];
    case "result": {
      const { id, content, isError } = event;
      const result = { messageId: `${id}:result`, toolCallId: id, content };
      return [{ type: "TOOL_CALL_RESULT", ...result, state: isError ? "output-error" : undefined }];
    }
    case "correction": {
      const texts = event.parts.map((part) =>
        part.type === "text" ? part.text : `[${part.type}]`,
      );
      return [
        { type: "TEXT_MESSAGE_START", messageId: event.id, role: "user" },
        { type: "TEXT_MESSAGE_CONTENT", messageId: event.id, delta: texts.join("\n") },
        { type: "TEXT_MESSAGE_END", messageId: event.id },
      ];
    }
    case "custom":
      return [{ type: "CUSTOM", name: event.name, value: event.value }];
    case "end":
      return [
        { type: event.state.error ? "RUN_ERROR" : "RUN_FINISHED", ...ids, ...event.state.error },
      ];
    case "cut":
      return [{ type: "RUN_ERROR", ...ids, ...event.error }];
  }
}

/**
 * Starts a message to hold reasoning or a call. The client would otherwise make one up, and give
 * it the id of the next text, even if that is the user's.
 */
function emptyMessage(messageId: string): JsonObject[] {
  return [
    { type: "TEXT_MESSAGE_START", messageId, role: "assistant" },
    { type: "TEXT_MESSAGE_END", messageId },
  ];
}

function messagesOf({ id, state, messages }: Turn): JsonObject[] {
  // The client drops a last assistant message at a replay, unless it is marked as another run's.
  const metadata = { ...state, tanstack: { runId: id } };
  const list = messages.map((said): JsonObject => {
    if (said.role === "user") {
      const metadata = said.undelivered ? { undelivered: true } : undefined;
      return { id: said.id, role: "user", parts: said.parts.map(toUiPart), metadata };
    }
    const text = said.text ? [{ type: "text", content: said.text }] : [];
    const parts = [...text, ...said.calls.flatMap(toolParts)];
    return { id: said.id, role: "assistant", parts, metadata };
  });
  if (state.error && list.at(-1)?.role !== "assistant") {
    list.push({ id, role: "assistant", parts: [], metadata });
  }
  return list;
}

function toolParts({ id, name, args, result }: Call): JsonObject[] {
  const call = { type: "tool-call", id, name, arguments: args, input: jsonOrText(args || "{}") };
  if (!result) return [{ ...call, state: "input-complete" }];
  const { content, isError } = result;
  const state = isError ? "error" : "complete";
  return [
    { ...call, state, output: jsonOrText(content) },
    { type: "tool-result", toolCallId: id, content, state, error: isError ? content : undefined },
  ];
}

function toUiPart(part: Part): object {
  return part.type === "text" ? { type: "text", content: part.text } : part;
}
