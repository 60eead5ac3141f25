// Collects from a run's events what its timeline shows.
import type { Entry } from "runwarden";
import { type Fields, fields, plain } from "../api/json.ts";
import { isFromCoordinator } from "./event-time.ts";
import { shorten } from "./format.ts";

const NAME_LENGTH = 200;

/** Something that took time. It has no `end` while it is open. */
export interface Span {
  name: string;
  start: number;
  end?: number;
  /** A call's state, `failed` for other work that failed, or `busy` or `idle` for commands. */
  state?: string;
}

export type Stamp = Pick<Entry, "seq" | "at">;

/** Something that the watchdog did. */
export interface Mark {
  kind: "warning" | "loop" | "budget" | "nudge";
  at: number;
  text: string;
  clock?: string;
  code?: string;
}

type Work = "tool" | "step" | "subagent" | "call";

const MARK_KINDS = new Map<string, Mark["kind"]>([
  ["loop", "loop"],
  ["budget", "budget"],
  ["budget_unchecked", "budget"],
]);

/** The supervisor opens such a step for the watchdog's sake. The subagent itself is shown anyway. */
export function isSubagentStep({ stepName, subagentRunId }: Fields): boolean {
  return stepName === `subagent ${plain(subagentRunId)}`;
}

export class RunHistory {
  /**
   * When the agent's events happened, in ascending order. Those of the coordinator and the
   * supervisor are left out, since they do not show that it is working.
   */
  readonly activity: Stamp[] = [];
  readonly work: { [kind in Work]: Span[] } = { tool: [], step: [], subagent: [], call: [] };
  /** Each time that the agent's commands were reported as busy or idle. */
  readonly commands: { at: number; busy: boolean }[] = [];
  readonly marks: Mark[] = [];
  /** When the newest entry was stored. */
  lastAt = 0;
  /** How many events have changed the record or the calls. */
  changes = 0;

  /** Open work by its kind and id, and then by its subagent, since two may use the same id. */
  readonly #open = new Map<string, Map<string, Span>>();
  readonly #keysBySubagent = new Map<string, Set<string>>();
  readonly #nudges = new Set<string>();

  add(entry: Entry, at: number): void {
    const { seq, chunk } = entry;
    const name = chunk.type === "CUSTOM" ? plain(chunk.name) : "";
    this.lastAt = Math.max(this.lastAt, entry.at);
    if (isFromCoordinator(entry) || chunk.type === "RUN_FINISHED" || chunk.type === "RUN_ERROR") {
      this.changes++;
    } else if (!name.startsWith("supervisor.")) {
      this.activity.push({ seq, at: Math.max(at, this.activity.at(-1)?.at ?? at) });
    }
    if (name) this.#custom(name, fields(chunk.value), at);
    else this.#agUi(chunk, at);
  }

  #agUi(chunk: Fields, at: number): void {
    const subagent = plain(chunk.subagentRunId);
    switch (chunk.type) {
      case "TOOL_CALL_START":
      case "TOOL_CALL_CHUNK": {
        const id = plain(chunk.toolCallId);
        const name = plain(chunk.toolCallName ?? chunk.toolName);
        // Only the first chunk of a call has its name, and the rest may lack its subagent too.
        const goesOn = chunk.type === "TOOL_CALL_CHUNK" && !name && this.#open.has(`tool ${id}`);
        if (id && !goesOn) this.#begin("tool", id, subagent, name || id, at);
        break;
      }
      case "TOOL_CALL_RESULT": {
        const key = `tool ${plain(chunk.toolCallId)}`;
        const hasFailed = fields(chunk.metadata).isError === true;
        this.#end(key, this.#ownerOf(key, subagent), at, hasFailed);
        break;
      }
      case "STEP_STARTED":
        if (isSubagentStep(chunk)) break;
        this.#begin("step", plain(chunk.stepName), subagent, plain(chunk.stepName), at);
        break;
      case "STEP_FINISHED":
        this.#end(`step ${plain(chunk.stepName)}`, subagent, at);
        break;
      case "SUBAGENT_STARTED":
        this.#begin("subagent", subagent, "", plain(chunk.name) || "subagent", at);
        break;
      case "SUBAGENT_FINISHED":
      case "SUBAGENT_ERROR":
        this.#end(`subagent ${subagent}`, "", at, chunk.type === "SUBAGENT_ERROR");
        for (const key of this.#keysBySubagent.get(subagent) ?? []) this.#end(key, subagent, at);
        break;
    }
  }

  #custom(name: string, value: Fields, at: number): void {
    if (name === "supervisor.processes" && typeof value.busy === "boolean") {
      this.commands.push({ at, busy: value.busy });
    } else if (name === "runwarden.call") {
      const id = plain(value.callId);
      const state = plain(value.state);
      this.#begin("call", id, "", plain(value.name), at).state = state;
      if (state === "done" || state === "failed") this.#end(`call ${id}`, "", at);
    } else if (name === "runwarden.warning") {
      const code = plain(value.code);
      const kind = MARK_KINDS.get(code) ?? "warning";
      this.marks.push({ kind, at, text: plain(value.message), clock: plain(value.clock), code });
    } else if (name === "runwarden.message" && value.from === "watchdog" && value.interrupt) {
      const id = plain(value.messageId);
      if (this.#nudges.has(id)) return;
      this.#nudges.add(id);
      this.marks.push({ kind: "nudge", at, text: "The watchdog interrupted the agent" });
    }
  }

  /** A result that names no subagent belongs to the agent's own call, or else to the oldest. */
  #ownerOf(key: string, subagent: string): string {
    const open = this.#open.get(key);
    if (!open || open.has(subagent)) return subagent;
    return subagent ? "" : (open.keys().next().value ?? "");
  }

  /** Opens the work, unless it is open already. */
  #begin(kind: Work, id: string, subagent: string, name: string, at: number): Span {
    const key = `${kind} ${id}`;
    const open = this.#open.get(key) ?? new Map<string, Span>();
    const known = open.get(subagent);
    if (known) return known;
    const span = { name: shorten(name, NAME_LENGTH), start: at };
    this.work[kind].push(span);
    this.#open.set(key, open.set(subagent, span));
    if (subagent) {
      this.#keysBySubagent.set(
        subagent,
        (this.#keysBySubagent.get(subagent) ?? new Set()).add(key),
      );
    }
    return span;
  }

  #end(key: string, subagent: string, at: number, hasFailed = false): void {
    const open = this.#open.get(key);
    const span = open?.get(subagent);
    if (!open || !span) return;
    span.end = Math.max(at, span.start);
    if (hasFailed) span.state = "failed";
    open.delete(subagent);
    if (open.size === 0) this.#open.delete(key);
    this.#keysBySubagent.get(subagent)?.delete(key);
  }
}
