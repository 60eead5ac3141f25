// Follows a turn: the run that answers one message, and the retries that take its place.
import { RunwardenError } from "../error.ts";
import type { RunError, RunRecord, Status } from "../wire.ts";
import { type Piece, Pieces } from "./pieces.ts";
import type { Thread } from "./thread.ts";

/** How a turn stands. `runId` is its latest run. */
export interface TurnState {
  runId: string;
  status: Status;
  error?: RunError;
}

export type TurnEvent =
  | Piece
  /** A run begins. `turnId` is the id of the turn's first run. */
  | { type: "run"; turnId: string; runId: string }
  | { type: "end"; state: TurnState }
  /** The turn cannot be followed further, though its run may be going on. */
  | { type: "cut"; error: RunError };

/**
 * Gives the whole turn that `runId` is part of, from its start, and always ends with `end` or
 * `cut`. Each replay gives the same events in the same order.
 */
export async function* follow(
  thread: Thread,
  runId: string,
  signal: AbortSignal,
): AsyncGenerator<TurnEvent> {
  try {
    const turnId = await firstRun(thread, runId, signal);
    let next: string | undefined = turnId;
    while (next) {
      yield { type: "run", turnId, runId: next };
      next = yield* followRun(thread, next, signal);
    }
  } catch (error) {
    if (!(error instanceof RunwardenError)) throw error;
    yield { type: "cut", error: { code: error.code, message: error.message } };
  }
}

/** Returns the run's retry, if it has one. */
async function* followRun(
  thread: Thread,
  runId: string,
  signal: AbortSignal,
): AsyncGenerator<TurnEvent, string | undefined> {
  const pieces = new Pieces(runId);
  let hasCompleted = false;
  for await (const { event } of thread.runwarden.run(runId).agUi({ signal })) {
    hasCompleted = event.type === "RUN_FINISHED";
    yield* pieces.read(event);
  }
  if (hasCompleted) {
    yield { type: "end", state: { runId, status: "completed" } };
    return undefined;
  }
  yield* pieces.abandon();
  const { status, error, retriedAs } = await ownRecord(thread, runId, signal);
  if (!retriedAs) yield { type: "end", state: { runId, status, error } };
  return retriedAs;
}

async function firstRun(thread: Thread, runId: string, signal: AbortSignal): Promise<string> {
  let first = await ownRecord(thread, runId, signal);
  while (first.retryOf) {
    const earlier = await thread.record(first.retryOf, signal);
    // The earlier run may have been deleted.
    if (!earlier) break;
    first = earlier;
  }
  return first.runId;
}

async function ownRecord(thread: Thread, runId: string, signal: AbortSignal): Promise<RunRecord> {
  const record = await thread.record(runId, signal);
  if (record) return record;
  throw new RunwardenError(404, { code: "not_found", error: "This thread has no such run." });
}
