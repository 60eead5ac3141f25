import { isDeepStrictEqual } from "node:util";
import type { Json } from "../e2e/support/index.ts";
import type { Kind, Ledger, Rule } from "./ledger.ts";
import { RESCUE_RULES } from "./rescue-rules.ts";
import { LIMITS } from "./script.ts";
import { TALK_RULES } from "./talk-rules.ts";

export interface Violation {
  rule: keyof typeof RULES;
  run: string;
  detail: string;
}

const CLOCK_CODES = ["connect_timeout", "stalled", "tool_timeout", "agent_lost", "run_timeout"];

/** The codes with which the watchdog may fail each kind of dead run. */
const DEAD_CODES: Partial<Record<Kind, string[]>> = {
  wedged: ["stalled", "tool_timeout"],
  killed: ["agent_lost", "stalled"],
};

/** The codes with which the other kinds of run end, unless they complete. */
const OWN_CODES: Partial<Record<Kind, string>> = {
  failing: "agent_error",
  interrupted: "interrupted",
  cancelled: "aborted",
};

/**
 * A dead run may be warned more than once: a request that was still on its way can withdraw the
 * first warning, and a second clock can give its own.
 */
const MOST_WARNINGS = 3;

/** The coordinator gives up an idempotent call once this many executions have been cut off. */
const MOST_EXECUTIONS = 10;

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
  "healthy run failed": (run) => {
    if (DEAD_CODES[run.kind] || !hasEnded(run)) return false;
    const { status, error } = run.record;
    return (error?.code ?? status) !== (OWN_CODES[run.kind] ?? "completed") && ending(run);
  },
  // This holds for dead runs too, since the coordinator cannot know that they are dead.
  "warning cut short": (run, { starts }) => {
    if (!CLOCK_CODES.includes(run.record?.error?.code)) return false;
    const { finishedAt } = run.record;
    const uptime = finishedAt - Math.max(...starts.filter((start) => start <= finishedAt));
    return uptime < LIMITS.warning && `failed ${uptime} ms after a restart: ${ending(run)}`;
  },
  "dead run left running": (run) => run.diedAt !== undefined && !hasEnded(run) && ending(run),
  "dead run warned in circles": (run) => {
    const since = run.stored.filter(({ at }) => at > Number(run.diedAt));
    const warnings = since.filter(({ chunk }) => chunk.name === "runwarden.warning");
    return warnings.length > MOST_WARNINGS && `${warnings.length} warnings after it died`;
  },
  "dead run misjudged": (run) => {
    const codes = DEAD_CODES[run.kind];
    if (!codes || !hasEnded(run)) return false;
    if (!codes.includes(run.record.error?.code)) return ending(run);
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
  "bridge refused": (run, { starts }) => {
    const refused = run.calls.find(({ key, tool, madeAt, answer, answeredAt = 0 }) => {
      if (!answer) return false;
      if ("result" in answer) return answer.result !== key || !run.executions.has(key);
      if (!answer.error.includes("its outcome is unknown")) return true;
      // `charge` is not idempotent, so any restart may cut it off for good.
      const restarts = starts.filter((start) => madeAt <= start && start <= answeredAt).length;
      return tool !== "charge" && restarts < MOST_EXECUTIONS;
    });
    return refused !== undefined && JSON.stringify(refused);
  },
  "call executed twice": (run) => {
    const twice = run.calls.find(
      ({ key, tool }) => tool === "charge" && Number(run.executions.get(key)) > 1,
    );
    return twice !== undefined && `${twice.key}: ${run.executions.get(twice.key)} executions`;
  },
  ...TALK_RULES,
  ...RESCUE_RULES,
  "unexpected reply": (run) => run.surprises.join("; "),
  "agent stuck": (run) =>
    !run.finished && `${run.acknowledged} of ${run.sent.length} acknowledged; ${ending(run)}`,
} satisfies Record<string, Rule>;

/** `starts` holds the times at which workerd was started. */
export function check(runs: Ledger[], starts: number[]): Violation[] {
  const threads = Map.groupBy(runs, ({ threadId }) => threadId);
  return runs.flatMap((run) =>
    Object.entries(RULES).flatMap(([rule, broken]) => {
      const detail = broken(run, { starts, thread: threads.get(run.threadId) ?? [] });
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
