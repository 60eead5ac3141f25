// The checker's rules for nudges, for the files that agents hand in, and for retries.

import { isDeepStrictEqual } from "node:util";
import type { Json } from "../e2e/support/index.ts";
import { hasFiles, type Ledger, type Rule } from "./ledger.ts";

/** The errors which say that a run's sandbox was lost. */
const RETRIED_CODES = ["agent_lost", "interrupted", "supervisor_lost"];

export const RESCUE_RULES = {
  "working agent nudged": (run) =>
    run.diedAt === undefined && run.nudges.length > 0 && JSON.stringify(run.nudges[0]),
  "nudge skipped": (run) => {
    const isDue = run.kind === "wedged" && run.can.includes("interrupt") && run.record?.finishedAt;
    return isDue && run.nudges.length === 0 && "it failed without being interrupted first";
  },
  "file lost": (run) => {
    const isStored = (file: Json) => run.artifacts.some((each) => isDeepStrictEqual(each, file));
    const lost = run.finished && run.files?.find((file) => !isStored(file));
    return lost ? `${JSON.stringify(lost)} is not in ${JSON.stringify(run.artifacts)}` : false;
  },
  "next run started early": (run, { thread }) => {
    const { launch } = run;
    if (!launch || !hasFiles(run)) return false;
    const isEarly = (at = 0) => launch.at < at && at < handedInAt(run);
    const early = thread.find((other) => isEarly(other.launch?.at));
    return early !== undefined && `${early.name} was launched before its files were in`;
  },
  "settled early": (run) =>
    hasFiles(run) &&
    Number(run.settledAt) < handedInAt(run) &&
    "run.settled came before its files were in",
  "never settled": (run) =>
    hasFiles(run) && run.finished && !run.settledAt && "run.settled never came",
  "retry missing": (run, { thread }) =>
    isToBeRetried(run) && retriesOf(run, thread).length === 0 && "no retry was launched",
  "retry unwarranted": (run, { thread }) => {
    const ids = new Set(retriesOf(run, thread).map(({ runId }) => runId));
    if (run.record?.retriedAs) ids.add(run.record.retriedAs);
    return ids.size > Number(isToBeRetried(run)) && `it was retried as ${[...ids]}`;
  },
  "retry differs": (run, { thread }) => {
    const [retry] = retriesOf(run, thread);
    if (!retry?.record || !run.record) return false;
    const checks = {
      retriedAs: run.record.retriedAs !== undefined,
      retryOf: retry.record.retryOf === run.runId,
      retries: retry.record.retries === run.retries - 1,
      timeouts: isDeepStrictEqual(retry.record.timeouts, run.record.timeouts),
      agentToken: retry.launch?.agentToken !== run.launch?.agentToken,
      bridgeToken: retry.launch?.bridgeToken !== run.launch?.bridgeToken,
    };
    const wrong = Object.entries(checks).flatMap(([name, holds]) => (holds ? [] : name));
    return wrong.length > 0 && `these are wrong for its retry: ${wrong}`;
  },
  "retry overtaken": (run, { thread }) => {
    if (!run.retryOf) return false;
    const others = thread.filter(({ runId }) => runId !== run.retryOf);
    const ahead = others.find(({ launch }) => Number(launch?.at) < Number(run.launch?.at));
    return ahead !== undefined && `${ahead.name} was launched before it`;
  },
} satisfies Record<string, Rule>;

/** A real supervisor does not say when it is done, but it sends its exit only then. */
function handedInAt({ handedInAt, record }: Ledger): number {
  return handedInAt ?? record?.agent.exit?.at ?? Number.POSITIVE_INFINITY;
}

function isToBeRetried({ kind, launch, retries, record }: Ledger): boolean {
  const mayBeRetried = launch !== undefined && kind !== "cancelled" && retries > 0;
  return mayBeRetried && RETRIED_CODES.includes(record?.error?.code);
}

function retriesOf({ runId }: Ledger, thread: Ledger[]): Ledger[] {
  return thread.filter(({ retryOf }) => retryOf !== undefined && retryOf === runId);
}
