// What a record says about whether its run is working, quiet, hung or dead.
import type { Call, Clock, RunRecord, RunVerdict, Summary, Timeouts } from "runwarden";
import { count, millis, SECOND, shorten, span, visible } from "./format.ts";

/** A run at one moment. */
export interface Moment {
  run: RunRecord;
  verdict: RunVerdict;
  unanswered: Call[];
  now: number;
}

export type Tone = "good" | "calm" | "ask" | "warn" | "bad" | "idle";

export interface Verdict {
  label: string;
  tone: Tone;
}

export interface Countdown {
  clock: Clock;
  deadline: number | null;
}

const QUIET_AFTER = 10 * SECOND;
const NAME_LENGTH = 60;

/**
 * The verdict from a run's summary alone. A summary has no clocks, so it cannot tell hung from
 * dead.
 */
export function standing(run: Summary): Verdict {
  if (run.status === "completed") return { label: "Completed", tone: "good" };
  if (run.status === "failed") return { label: "Failed", tone: "bad" };
  if (run.status === "aborted") return { label: "Aborted", tone: "idle" };
  if (run.phase === "stopping") return { label: "Stopping", tone: "idle" };
  if (run.warned) return { label: "Warned", tone: "warn" };
  if (run.waitingCalls > 0) return { label: "Waiting", tone: "ask" };
  if (run.phase === "queued") return { label: "Queued", tone: "idle" };
  return { label: run.phase === "starting" ? "Starting" : "Running", tone: "calm" };
}

export function verdict({ run, now }: Moment): Verdict {
  const { clock, warned } = run.watchdog;
  const known = standing({ ...run, warned });
  if (known.label === "Warned") {
    if (run.agent.state === "lost") return { label: "Looks dead", tone: "bad" };
    if (clock === "connect") return { label: "Never connected", tone: "bad" };
    if (clock === "stall" || clock === "tool") return { label: "Looks hung", tone: "warn" };
    if (clock === "run") return { label: "Out of time", tone: "warn" };
  }
  if (known.label !== "Running") return known;
  return now - run.updatedAt < Math.min(QUIET_AFTER, limit(run, "stall") / 2)
    ? { label: "Working", tone: "good" }
    : { label: "Quiet", tone: "calm" };
}

/** The effective limit in milliseconds. The coordinator never lets `tool` be less than `stall`. */
export function limit(run: RunRecord, name: keyof Timeouts): number {
  return Math.max(millis(run.timeouts[name]), name === "tool" ? limit(run, "stall") : 0);
}

export function heartbeatsAreComing({ run, now }: Moment): boolean {
  return (now - (run.agent.lastSeenAt ?? 0)) * 2 < limit(run, "heartbeat");
}

/**
 * The clock to show to a person. While heartbeats arrive, the `heartbeat` clock is nearly always
 * the first that is due, yet each beat resets it. So the next clock is shown instead.
 */
export function countdown(moment: Moment): Countdown | undefined {
  const { run } = moment;
  const { clock, deadline, warned, clocks } = run.watchdog;
  if (clock === null) return undefined;
  if (warned || clock !== "heartbeat" || !heartbeatsAreComing(moment)) return { clock, deadline };

  return clocks.find((running) => running.clock !== "heartbeat");
}

/** The code of the named rule whose warning runs out first. */
export function warnedRule({ watchdog: { rules, deadline } }: RunRecord): string | undefined {
  return rules?.find((rule) => rule.deadline === deadline)?.code;
}

/** What the standing warning leads to. An agent that can be nudged may get away without a failure. */
export function atDeadline({
  watchdog,
  agent,
  onStall,
  nudges = 0,
  nudgesUsed = 0,
}: RunRecord): string {
  const isSilent = watchdog.clock === "stall" || watchdog.clock === "tool";
  const canBeNudged = agent.state === "alive" && agent.can?.includes("interrupt");
  return isSilent && canBeNudged && onStall === "stop" && nudgesUsed < nudges
    ? "nudged or failed"
    : "fails";
}

export function isPaused({ run, unanswered }: Moment): boolean {
  return unanswered.length > 0 || run.waitingCalls > 0;
}

/**
 * The new limit that gives a run `by` more milliseconds. If the clock has already run out, the time
 * since then is added too, so that the run gets the whole of `by` from now.
 */
export function raised({ run, now }: Moment, name: keyof Timeouts, by: number): string {
  const running = run.watchdog.clocks.find(({ clock }) => clock === name);
  const taken = running ? Math.max(running.deadline, now) - running.since : 0;
  const total = Math.max(limit(run, name), taken) + by;
  return total === Infinity ? "none" : `${Math.ceil(total / SECOND)}s`;
}

/** Explains the verdict, as in "Bash open for 12m; last heartbeat 4s ago; warning in 48m." */
export function sentence(moment: Moment): string {
  return `${visible(clauses(moment).filter(Boolean).join("; "))}.`;
}

function clauses(moment: Moment): (string | undefined)[] {
  switch (moment.run.phase) {
    case "queued":
      return ["Queued behind another run", "no clock runs"];
    case "starting":
      return ["No contact from the agent yet", outlook(moment)];
    case "stopping":
      return ["Cancelled, and waiting for the agent to stop", contact(moment)];
    case "ended":
      return [outcome(moment), afterlife(moment)];
    default:
      return [work(moment), contact(moment), outlook(moment)];
  }
}

export function doing(call: Call): string {
  if (call.state === "approval") return "awaiting approval";
  return call.state === "pending" ? "awaiting the app's answer" : "running";
}

function work({ run, unanswered: [call], now }: Moment): string {
  if (call) return `${call.name} ${doing(call)} for ${span(now - call.createdAt)}`;
  if (run.waitingCalls > 0) return `${count(run.waitingCalls, "call")} waiting`;
  const { open } = run.watchdog;
  const item = open.find(({ kind }) => kind === "tool") ?? open.at(-1);
  if (item) return `${shorten(item.name, NAME_LENGTH)} open for ${span(now - item.since)}`;
  return `Last activity ${span(now - run.updatedAt)} ago, with nothing open`;
}

function contactKind(run: RunRecord): string {
  if (run.agent.state === "lost") return "agent lost, last heard";
  return (run.agent.lastSeenAt ?? 0) > run.updatedAt ? "last heartbeat" : "last contact";
}

function contact({ run, now }: Moment): string | undefined {
  const { lastSeenAt } = run.agent;
  return lastSeenAt === undefined ? undefined : `${contactKind(run)} ${span(now - lastSeenAt)} ago`;
}

function outlook(moment: Moment): string {
  const next = countdown(moment);
  const left = next?.deadline ? span(next.deadline - moment.now) : undefined;
  if (next && moment.run.watchdog.warned) {
    const cause = (next.clock === "custom" && warnedRule(moment.run)) || next.clock;
    return `warned (${cause}), ${left ? `${atDeadline(moment.run)} in ${left}` : "left to run"}`;
  }
  if (left) return `warning in ${left}`;
  return isPaused(moment) ? "the watchdog is paused" : "no limit applies";
}

function outcome({ run, now }: Moment): string {
  const end = run.finishedAt ?? run.updatedAt;
  const when = `Ended ${span(now - end)} ago, after ${span(end - run.startedAt)}`;
  return run.error ? `${when} (${shorten(run.error.code, NAME_LENGTH)})` : when;
}

function afterlife({ run: { bridge, collecting }, now }: Moment): string | undefined {
  if (collecting) return "the agent is handing in its files";
  if (bridge.state !== "lingering" || bridge.closesAt === undefined) return undefined;
  return `the agent may still be there, so its tools work for ${span(bridge.closesAt - now)} more`;
}
