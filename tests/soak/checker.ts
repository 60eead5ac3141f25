import { isDeepStrictEqual } from "node:util";
import type { Json } from "../e2e/support/index.ts";
import type { Ledger } from "./ledger.ts";

export interface Violation {
  rule: keyof typeof RULES;
  run: string;
  detail: string;
}

const WATCHDOG_CODES = {
  wedged: ["stalled", "tool_timeout"],
  killed: ["agent_lost", "stalled"],
};

/** What a dead agent had in flight may withdraw a warning, and a second clock may give its own. */
const MOST_WARNINGS = 3;

/** Each rule says how a run broke it, if it did. */
const RULES = {
  "event lost": (run) => {
    const stored = new Set(numbers(chunks(run)));
    const lost = numbers(run.sent.slice(0, run.acknowledged)).filter((n) => !stored.has(n));
    return lost.length > 0 && `acknowledged but not stored: ${lost}`;
  },
  "event repeated": (run) => {
    const stored = numbers(chunks(run));
    const repeated = stored.filter((n, index) => stored.indexOf(n) !== index);
    return repeated.length > 0 && `stored more than once: ${repeated}`;
  },
  "event reordered": (run) => {
    const stored = [...new Set(numbers(chunks(run)))];
    const early = stored.find((n, index) => n > (stored[index + 1] ?? n));
    return early !== undefined && `${early} is stored before an earlier event`;
  },
  "event changed": (run) => {
    const sent = new Map(run.sent.map((event) => [event.soak, event]));
    const differs = (chunk: Json) => !isDeepStrictEqual(chunk, sent.get(chunk.soak));
    const changed = numbers(chunks(run).filter(differs));
    return changed.length > 0 && `not stored as sent: ${changed}`;
  },
  "log malformed": (run) => {
    const gap = run.stored.findIndex(({ seq }, index) => seq !== index);
    if (gap >= 0) return `seq ${run.stored[gap].seq} is in place ${gap}`;
    const last = run.stored[run.record?.lastSeq]?.chunk.type;
    return hasEnded(run) && !/^RUN_(FINISHED|ERROR)$/.test(last) && `${last} is at lastSeq`;
  },
  "tail differs": (run) => {
    if (!run.tail) return false;
    const { late, events, record } = run.tail;
    const due = late ? run.stored : run.stored.slice(0, run.record?.lastSeq + 1);
    const wrong = events.findIndex((event, index) => !isDeepStrictEqual(event, due[index]));
    if (wrong >= 0) return `frame ${wrong} has seq ${events[wrong].seq}, and is not what is stored`;
    const isShort = events.length < due.length || !record;
    return hasEnded(run) && isShort && `${events.length} of ${due.length} events, or no status`;
  },
  "healthy run failed": (run) =>
    run.kind === "healthy" && hasEnded(run) && run.record.status !== "completed" && ending(run),
  "dead run left running": (run) => run.diedAt !== undefined && !hasEnded(run) && ending(run),
  "dead run warned in circles": (run) => {
    const since = run.stored.filter(({ at }) => at > Number(run.diedAt));
    const warnings = since.filter(({ chunk }) => chunk.name === "runwarden.warning");
    return warnings.length > MOST_WARNINGS && `${warnings.length} warnings after it died`;
  },
  "dead run misjudged": (run) => {
    if (run.kind === "healthy" || !hasEnded(run)) return false;
    if (!WATCHDOG_CODES[run.kind].includes(run.record.error?.code)) return ending(run);
    if (!(run.record.finishedAt > Number(run.diedAt)))
      return `failed while working: ${ending(run)}`;
    const isWarned = chunks(run).some(({ name }) => name === "runwarden.warning");
    return !isWarned && "failed without a warning";
  },
  "outcome changed": (run) => {
    const seen = [run.announced, run.tail?.record].filter(Boolean).map(outcome);
    const other = seen.find((each) => !isDeepStrictEqual(each, outcome(run.record ?? {})));
    return other !== undefined && `${JSON.stringify(other)} became ${ending(run)}`;
  },
  "webhook lost": (run) => hasEnded(run) && !run.announced && "run.ended never came",
  "bridge refused": (run) => {
    const refused = run.calls.find(({ key, tool, answer }) => {
      if (!answer) return false;
      if ("result" in answer) return answer.result !== key || !run.executions.has(key);
      // A restart may cut off a call that must not be executed again.
      return tool !== "charge" || !answer.error.includes("its outcome is unknown");
    });
    return refused !== undefined && JSON.stringify(refused);
  },
  "call executed twice": (run) => {
    const twice = run.calls.find(
      ({ key, tool }) => tool === "charge" && Number(run.executions.get(key)) > 1,
    );
    return twice !== undefined && `${twice.key}: ${run.executions.get(twice.key)} executions`;
  },
  "unexpected reply": (run) => run.surprises.join("; "),
  "agent stuck": (run) =>
    !run.finished && `${run.acknowledged} of ${run.sent.length} acknowledged; ${ending(run)}`,
} satisfies Record<string, (run: Ledger) => string | false>;

export function check(runs: Ledger[]): Violation[] {
  return runs.flatMap((run) =>
    Object.entries(RULES).flatMap(([rule, broken]) => {
      const detail = broken(run);
      const name = `${run.name} (${run.kind}, ${run.runId})`;
      return detail ? [{ rule: rule as Violation["rule"], run: name, detail }] : [];
    }),
  );
}

function chunks(run: Ledger): Json[] {
  return run.stored.map(({ chunk }) => chunk);
}

function numbers(events: Json[]): number[] {
  return events.flatMap((event) => event.soak ?? []);
}

function hasEnded({ record }: Ledger): boolean {
  return record !== undefined && record.status !== "running";
}

function outcome({ status, error, finishedAt, lastSeq }: Json): Json {
  return { status, error, finishedAt, lastSeq };
}

function ending({ record }: Ledger): string {
  return record ? JSON.stringify(outcome(record)) : "no record";
}
