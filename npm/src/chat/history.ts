// Reads a thread's conversation as turns, with each tool's result beside its call.
import type { ThreadMessage } from "../wire.ts";
import type { TurnState } from "./follow.ts";
import { type Part, partsOf, textOf } from "./message.ts";
import { chatId, NO_RESULT } from "./pieces.ts";
import type { Thread } from "./thread.ts";

export interface Call {
  id: string;
  name: string;
  args: string;
  result?: { content: string; isError: boolean };
}

export type Said =
  | { role: "user"; id: string; parts: Part[]; undelivered: boolean }
  | { role: "assistant"; id: string; text: string; calls: Call[] };

export interface Turn {
  /** The id of its first run. */
  id: string;
  state: TurnState;
  messages: Said[];
}

export interface History {
  turns: Turn[];
  /** The turn of this run has only its opening messages, since a replay brings the rest. */
  activeRunId: string | null;
}

export async function readHistory(thread: Thread, signal: AbortSignal): Promise<History> {
  const { byRun, activeRunId } = await readMessages(thread, signal);
  const summaries = await thread.runs({}, signal);
  const states = new Map(
    summaries.map(({ runId, status, error }) => [runId, { runId, status, error }]),
  );
  // Only a record names a retry, and only a run that has failed can have one.
  const failed = summaries.filter((run) => run.status === "failed");
  const records = await Promise.all(failed.map((run) => thread.record(run.runId, signal)));
  const retries = new Map(records.map((record) => [record?.runId, record?.retriedAs]));
  const isRetry = new Set(retries.values());

  const turns: Turn[] = [];
  for (const { runId: id } of summaries.toReversed()) {
    if (isRetry.has(id)) continue;
    const runIds = [id];
    for (let next = retries.get(id); next; next = retries.get(next)) runIds.push(next);
    const runId = runIds.findLast((runId) => states.has(runId)) ?? id;
    const isActive = runIds.some((runId) => runId === activeRunId);
    const state: TurnState = (!isActive && states.get(runId)) || { runId, status: "running" };
    let messages = runIds.flatMap((runId) =>
      pairResults(byRun.get(runId) ?? [], runId !== state.runId || Boolean(state.error)),
    );
    if (isActive && id !== activeRunId) messages = await openings(thread, id, messages, signal);
    turns.push({ id, state, messages });
  }
  return { turns, activeRunId };
}

async function readMessages(thread: Thread, signal: AbortSignal) {
  const messages: ThreadMessage[] = [];
  for (let cursor: string | undefined; ; ) {
    const page = await thread.runwarden.threadMessages(thread.id, { cursor, signal });
    messages.push(...page.messages);
    if (!page.cursor) {
      const byRun = Map.groupBy(messages, (message) => message.runId);
      return { byRun, activeRunId: page.activeRunId ?? null };
    }
    cursor = page.cursor;
  }
}

/** `isAbandoned` says that the run ended without completing. */
function pairResults(messages: ThreadMessage[], isAbandoned: boolean): Said[] {
  const said: Said[] = [];
  const waiting = new Map<string | undefined, Call>();
  for (const { id, role, runId, content, ...message } of messages) {
    if (role === "user") {
      said.push({ role, id, parts: partsOf(content), undelivered: message.undelivered === true });
    } else if (role === "assistant") {
      const calls = (message.toolCalls ?? []).map(({ id, function: called }) => {
        const call: Call = { id: chatId(runId, id), name: called.name, args: called.arguments };
        if (isAbandoned) call.result = { content: NO_RESULT, isError: true };
        waiting.set(id, call);
        return call;
      });
      said.push({ role, id: chatId(runId, id), text: textOf(content), calls });
    } else {
      const call = waiting.get(message.toolCallId);
      if (call) call.result = { content: textOf(content), isError: message.isError === true };
    }
  }
  return said;
}

/** A replay starts at a turn's first run, so it brings that run's output and corrections again. */
async function openings(thread: Thread, runId: string, all: Said[], signal: AbortSignal) {
  const { messages } = await thread.runwarden.run(runId).messages({ signal });
  const later = messages.filter((message) => message.state !== "opening");
  const end = all.findIndex(
    ({ role, id }) => role !== "user" || later.some((message) => message.messageId === id),
  );
  return end < 0 ? all : all.slice(0, end);
}
