// Turns a run's events, one at a time, into the rows of the log and the marks on the timeline.

import type { CallState, Entry } from "runwarden";
import { type Fields, fields, plain } from "../api/json.ts";

export type RowKind =
  | "text"
  | "thinking"
  | "output"
  | "tool"
  | "result"
  | "step"
  | "call"
  | "warning"
  | "error"
  | "finish"
  | "other";

export interface Row {
  seq: number;
  at: number;
  kind: RowKind;
  title: string;
  body: string;
  /** The tool call, step or bridge call that it belongs to. */
  span?: Span;
}

/** Something that took time. It has no `end` while it is open. */
export interface Span {
  name: string;
  start: number;
  end?: number;
  state?: CallState;
}

export type Stamp = Pick<Entry, "seq" | "at">;

export interface Mark {
  at: number;
  text: string;
  clock: string;
  code: string;
}

/**
 * A message longer than this continues in a new row, because very long rows are slow to lay out.
 */
const ROW_LENGTH = 2000;
const BODY_LENGTH = 100_000;
/** These reports get no row, since they are frequent and only the latest matters. */
const SHOWN_BY_THE_RECORD = ["supervisor.usage", "supervisor.processes"];

export class Log {
  readonly rows: Row[] = [];
  /**
   * When the agent sent events. Those of the coordinator and the supervisor are left out: they do not
   * show that it is working.
   */
  readonly activity: Stamp[] = [];
  readonly tools: Span[] = [];
  readonly steps: Span[] = [];
  readonly calls: Span[] = [];
  readonly warnings: Mark[] = [];
  size = 0;
  /** How many events have changed the record or the calls. */
  changes = 0;

  readonly #open = new Map<string, Row>();
  #message?: { id: string; row: Row };
  #lastTool = "";
  #entry: Stamp = { seq: -1, at: 0 };

  add({ seq, at, chunk }: Entry): void {
    this.#entry = { seq, at };
    this.size++;
    if (changesTheRecord(chunk)) this.changes++;
    else if (!isCustom(chunk, "supervisor.")) this.activity.push(this.#entry);
    switch (chunk.type) {
      case "TEXT_MESSAGE_CONTENT":
      case "TEXT_MESSAGE_CHUNK":
        this.#write("text", chunk);
        break;
      case "REASONING_MESSAGE_CONTENT":
      case "REASONING_MESSAGE_CHUNK":
        this.#write("thinking", chunk);
        break;
      case "TOOL_CALL_START":
      case "TOOL_CALL_CHUNK":
      case "TOOL_CALL_ARGS":
        this.#tool(chunk);
        break;
      case "TOOL_CALL_RESULT": {
        const span = this.#close(`tool ${plain(chunk.toolCallId)}`);
        this.#row("result", span?.name ?? "", plain(chunk.content), span);
        break;
      }
      case "STEP_STARTED":
        this.#begin("step", plain(chunk.stepName), plain(chunk.stepName), this.steps);
        break;
      case "STEP_FINISHED":
        this.#close(`step ${plain(chunk.stepName)}`);
        break;
      case "RUN_FINISHED":
        this.#row("finish", "Finished", plain(chunk.result));
        break;
      case "RUN_ERROR":
        this.#row("error", plain(chunk.code) || "Error", plain(chunk.message));
        break;
      case "CUSTOM":
        this.#custom(plain(chunk.name), chunk.value);
        break;
      case "RUN_STARTED":
        this.#row("other", "Started", "");
        break;
      case "TEXT_MESSAGE_START":
      case "TEXT_MESSAGE_END":
      case "REASONING_START":
      case "REASONING_END":
      case "REASONING_MESSAGE_START":
      case "REASONING_MESSAGE_END":
      case "TOOL_CALL_END":
        break;
      default:
        this.#other(chunk);
    }
  }

  #row(kind: RowKind, title: string, body: string, span?: Span): Row {
    const { seq, at } = this.#entry;
    const row = { seq, at, kind, title: title.slice(0, 200), body: clip(body), span };
    this.rows.push(row);
    return row;
  }

  #other({ type, ...rest }: Entry["chunk"]): void {
    this.#row("other", type, Object.keys(rest).length > 0 ? plain(rest) : "");
  }

  #write(kind: "text" | "thinking", chunk: Fields): void {
    const id = plain(chunk.messageId) || (this.#message?.id ?? "");
    let row = this.#message?.id === id ? this.#message.row : undefined;
    if (row !== this.rows.at(-1) || row?.kind !== kind) row = undefined;
    for (let rest = plain(chunk.delta); rest; ) {
      row ??= this.#row(kind, "", "");
      this.#message = { id, row };
      const cut = breakAt(rest, row.body.length);
      row.body += rest.slice(0, cut);
      if (cut === undefined) return;
      rest = rest.slice(cut);
      row = this.#message = undefined;
    }
  }

  #tool(chunk: Fields): void {
    const id = plain(chunk.toolCallId) || this.#lastTool;
    this.#lastTool = id;
    if (chunk.type === "TOOL_CALL_ARGS" && !this.#open.has(`tool ${id}`)) return;
    const row = this.#begin("tool", id, plain(chunk.toolCallName) || id, this.tools);
    if (row.body.length <= BODY_LENGTH) row.body = clip(row.body + plain(chunk.delta));
  }

  /** Opens the work, unless it is open already. */
  #begin(kind: "tool" | "step" | "call", id: string, name: string, lane: Span[]): Row {
    const key = `${kind} ${id}`;
    const known = this.#open.get(key);
    if (known) return known;
    const span = { name: name.slice(0, 200), start: this.#entry.at };
    const row = this.#row(kind, name, "", span);
    lane.push(span);
    this.#open.set(key, row);
    return row;
  }

  #close(key: string): Span | undefined {
    const span = this.#open.get(key)?.span;
    this.#open.delete(key);
    if (span) span.end = this.#entry.at;
    return span;
  }

  #custom(name: string, value: unknown): void {
    const { text, clock, code, message } = fields(value);

    if (name === "agent.output") this.#row("output", "", plain(text));
    else if (name === "runwarden.call") this.#call(fields(value));
    else if (name === "runwarden.warning" || name === "supervisor.warning") {
      this.#row("warning", plain(code), plain(message));
      if (name === "runwarden.warning") {
        const { at } = this.#entry;
        this.warnings.push({ at, text: plain(message), clock: plain(clock), code: plain(code) });
      }
    } else if (!SHOWN_BY_THE_RECORD.includes(name)) this.#row("other", name, plain(value));
  }

  #call({ callId, name, state, error }: Fields): void {
    const first = this.#begin("call", plain(callId), plain(name), this.calls);
    const row = first.seq === this.#entry.seq ? first : this.#row("call", plain(name), "");
    const words = CALL_WORDS.get(state) ?? plain(state);
    row.body = clip(error ? `${words}: ${plain(error)}` : words);
    if (first.span) first.span.state = state as CallState;
    if (state === "done" || state === "failed") this.#close(`call ${plain(callId)}`);
  }
}

function isCustom({ type, name }: Entry["chunk"], prefix: string): boolean {
  return type === "CUSTOM" && plain(name).startsWith(prefix);
}

function changesTheRecord(chunk: Entry["chunk"]): boolean {
  return (
    isCustom(chunk, "runwarden.") || chunk.type === "RUN_FINISHED" || chunk.type === "RUN_ERROR"
  );
}

const CALL_WORDS = new Map<unknown, string>([
  ["approval", "awaiting approval"],
  ["pending", "awaiting the app's answer"],
]);

/**
 * Where to cut `text` when adding it to a row that already has `used` characters, or `undefined` if
 * it all fits. The cut is at the end of a line if there is one near enough.
 */
function breakAt(text: string, used: number): number | undefined {
  const [soft, hard] = [Math.max(ROW_LENGTH - used, 0), 2 * ROW_LENGTH - used];
  const lineEnd = text.slice(0, hard).indexOf("\n", soft);
  if (lineEnd >= 0) return lineEnd + 1;
  if (text.length < hard) return undefined;
  return (text.codePointAt(hard - 1) ?? 0) > 0xffff ? hard + 1 : hard;
}

function clip(text: string): string {
  if (text.length <= BODY_LENGTH) return text;
  return `${text.slice(0, BODY_LENGTH).toWellFormed()}… (cut here; the API has the rest)`;
}

/**
 * Counts the values below `value` by binary search. `at` reads them, and they must be ascending.
 */
export function rank(length: number, at: (index: number) => number, value: number): number {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (at(middle) < value) low = middle + 1;
    else high = middle;
  }
  return low;
}
