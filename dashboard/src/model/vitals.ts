// Reads from a run's record and history what the page shows of its agent and its watchdog.
import type { RunRecord } from "runwarden";
import { plain } from "../api/json.ts";
import { SECOND, span, visible } from "./format.ts";
import type { Mark, RunHistory, Span } from "./history.ts";
import type { Moment, Tone } from "./liveness.ts";

/** A supervisor sends a heartbeat at least every 10 s. */
const RECENT = 20 * SECOND;

export interface Contact {
  /** When the agent was last heard. */
  at?: number;
  tone: Tone;
  text: string;
}

/**
 * Says when the agent was last heard. The record's `agent.state` is not shown, because it stays
 * `alive` for as long as no heartbeat warning has been given, and none is given after the end.
 */
export function contact({ run, verdict, now }: Moment): Contact {
  const { state, lastSeenAt: at, exit } = run.agent;
  if (exit) return { at: exit.at, tone: "idle", text: `exited${exitCause(exit)}` };
  if (at === undefined) return { tone: "idle", text: "no contact" };
  const text = `heard ${span(now - at)} ago`;
  if (state === "lost" || verdict.state === "dead") return { at, tone: "bad", text };
  if (verdict.state === "unheard") return { at, tone: "warn", text };
  const isRecent = now - at < RECENT && run.bridge.state !== "closed";
  return { at, tone: isRecent ? "good" : "idle", text };
}

function exitCause({ signal, code }: NonNullable<RunRecord["agent"]["exit"]>): string {
  if (signal !== undefined) return ` on signal ${visible(plain(signal))}`;
  return code === undefined ? "" : ` with code ${plain(code)}`;
}

/** When the agent's commands were busy and when idle, for as long as the agent has been heard. */
export function commandSpans(moment: Moment, history: RunHistory): Span[] {
  const { processes } = moment.run.agent;
  const reports = [...history.commands];
  // The record can be ahead of the log.
  if (processes && processes.since > (reports.at(-1)?.at ?? 0)) {
    reports.push({ at: processes.since, busy: processes.busy });
  }
  const changes = reports.filter(({ busy }, index) => busy !== reports[index - 1]?.busy);
  const heard = contact(moment);
  const knownUntil = heard.tone === "good" ? moment.run.finishedAt : heard.at;
  return changes.map(({ at, busy }, index) => {
    const state = busy ? "busy" : "idle";
    const end = changes[index + 1]?.at ?? knownUntil;
    return { name: state, state, start: at, end: end && Math.max(end, at) };
  });
}

/** When the standing warning was given. A rule without a deadline may have warned since. */
export function warnedSince({ watchdog }: RunRecord, history: RunHistory): number | undefined {
  if (!watchdog.warned) return undefined;
  const rules = watchdog.clock === "custom" ? watchdog.rules : undefined;
  const rule = rules?.find(({ deadline }) => deadline === watchdog.deadline)?.code;
  const isStanding = ({ clock, code }: Mark): boolean =>
    clock === watchdog.clock && (rule === undefined || code === rule);
  return history.marks.findLast(isStanding)?.at;
}

/** The time at which the timeline's past ends and its future, if it has one, begins. */
export function presentOf({ run, now }: Moment, history: RunHistory): number {
  if (run.bridge.state !== "closed") return now;
  return Math.max(run.updatedAt, run.agent.lastSeenAt ?? 0, history.lastAt);
}
