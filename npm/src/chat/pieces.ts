// Reduces one run's AG-UI events to what a chat shows.
import type { JsonObject } from "../wire.ts";
import { isObject, type Part, partsOf, textOf } from "./message.ts";

type Prose = "text" | "reasoning";

export type Piece =
  | { type: `${Prose}-start` | `${Prose}-end`; id: string }
  | { type: `${Prose}-delta` | "call-delta"; id: string; delta: string }
  | { type: "call-start"; id: string; name: string }
  | { type: "call-end"; id: string; name: string; args: string }
  | { type: "result"; id: string; content: string; isError: boolean }
  | { type: "correction"; id: string; parts: Part[] }
  | { type: "custom"; name: string; value: unknown };

export const NO_RESULT = "The run ended before this call had a result.";

/** An agent's ids are unique only within its run, and a chat holds many runs. */
export function chatId(runId: string, id: unknown): string {
  return `${runId}:${id}`;
}

/** It relies on the coordinator's mending, which gives every delta and every end a start. */
export class Pieces {
  readonly #runId: string;
  readonly #open = { text: new Set<string>(), reasoning: new Set<string>() };
  /** The calls that have no result yet. `args` is there until the arguments are complete. */
  readonly #calls = new Map<string, { name: string; args?: string }>();

  constructor(runId: string) {
    this.#runId = runId;
  }

  *read(event: JsonObject): Generator<Piece> {
    if (event.type === "CUSTOM") return yield* custom(textOf(event.name), event.value);
    // As in the history, a subagent's work is shown as the result of the call that started it.
    const isOwn = !event.subagentRunId;
    const messageId = chatId(this.#runId, event.messageId);
    const id = chatId(this.#runId, event.toolCallId);
    const call = this.#calls.get(id);
    const delta = textOf(event.delta);
    const prose = String(event.type).startsWith("TEXT_") ? "text" : "reasoning";

    switch (event.type) {
      case "TEXT_MESSAGE_START":
      case "REASONING_MESSAGE_START":
        if (!isOwn || (prose === "text" && (event.role ?? "assistant") !== "assistant")) return;
        this.#open[prose].add(messageId);
        return yield { type: `${prose}-start`, id: messageId };
      case "TEXT_MESSAGE_CONTENT":
      case "REASONING_MESSAGE_CONTENT":
        if (!this.#open[prose].has(messageId)) return;
        return yield { type: `${prose}-delta`, id: messageId, delta };
      case "TEXT_MESSAGE_END":
      case "REASONING_MESSAGE_END":
        if (!this.#open[prose].delete(messageId)) return;
        return yield { type: `${prose}-end`, id: messageId };
      case "TOOL_CALL_START": {
        if (!isOwn) return;
        const name = textOf(event.toolCallName);
        this.#calls.set(id, { name, args: "" });
        return yield { type: "call-start", id, name };
      }
      case "TOOL_CALL_ARGS":
        if (call?.args === undefined) return;
        call.args += delta;
        return yield { type: "call-delta", id, delta };
      case "TOOL_CALL_END":
        return yield* this.#endArguments(id);
      case "TOOL_CALL_RESULT": {
        const isError = isObject(event.metadata) && event.metadata.isError === true;
        if (call) return yield* this.#result(id, textOf(event.content), isError);
        // The AI SDK gives up on the whole stream at a result that has no call.
        if (isOwn) yield { type: "custom", name: "runwarden.misplaced", value: event };
      }
    }
  }

  /** Closes what a run that did not complete has left open, which would look busy for ever. */
  *abandon(): Generator<Piece> {
    for (const prose of ["text", "reasoning"] as const) {
      for (const id of this.#open[prose]) yield { type: `${prose}-end`, id };
    }
    for (const id of this.#calls.keys()) yield* this.#result(id, NO_RESULT, true);
  }

  *#endArguments(id: string): Generator<Piece> {
    const call = this.#calls.get(id);
    if (call?.args === undefined) return;
    this.#calls.set(id, { name: call.name });
    yield { type: "call-end", id, name: call.name, args: call.args };
  }

  *#result(id: string, content: string, isError: boolean): Generator<Piece> {
    yield* this.#endArguments(id);
    this.#calls.delete(id);
    yield { type: "result", id, content, isError };
  }
}

function* custom(name: string, value: unknown): Generator<Piece> {
  yield { type: "custom", name, value };
  if (name !== "runwarden.message" || !isObject(value)) return;
  if (value.from === "app" && value.content !== undefined) {
    yield { type: "correction", id: textOf(value.messageId), parts: partsOf(value.content) };
  }
}
