// What calls have asked of a person while the page was open, and how each request ended.
import type { Answer, Call } from "runwarden";
import { parseJson, plain } from "../api/json.ts";
import { shorten, visible } from "./format.ts";

/** One wait of one call. A call that is approved and then needs an answer makes two requests. */
export interface Request {
  key: string;
  /** The call as it was while it waited. */
  call: Call;
  /** Whether the last list of unanswered calls had it. */
  isListed: boolean;
  /** This page's answer is under way, so the page cannot yet say whose answer counted. */
  isSending?: boolean;
  /** An answer of this page's that got no reply, and so may be the one that counted. */
  unconfirmed?: Answer;
  outcome?: Outcome;
  isDismissed?: boolean;
}

export interface Outcome {
  kind: "approved" | "denied" | "answered" | "failed" | "timed out" | "cancelled";
  /** It is absent where nobody answered, or where it is not known who did. */
  by?: "you" | "someone else";
  detail?: string;
}

const MOST_ENDED = 20;
const DENIED = /^the call was denied(?:: |$)/;

export const waits = (request: Request): boolean => request.isListed && !request.outcome;
export const isQuestion = (call: Call): boolean =>
  call.origin === "agent" && call.state === "pending";
export const nameOf = (call: Call): string =>
  isQuestion(call) ? "the question" : visible(shorten(call.name, 60));

/** Adds new requests at the end, and keeps those that have ended in their places. */
export function track(known: Request[], calls: Call[], shownKey?: string): Request[] {
  const waiting = calls.filter(({ state }) => state === "approval" || state === "pending");
  const listed = new Map(waiting.map((call) => [`${call.callId} ${call.state}`, call]));
  const requests = known.map((request) => {
    const call = listed.get(request.key);
    listed.delete(request.key);
    return { ...request, call: call ?? request.call, isListed: call !== undefined };
  });
  for (const [key, call] of listed) requests.push({ key, call, isListed: true });
  const ended = requests.filter(({ isListed }) => !isListed);
  const old = ended.slice(0, -MOST_ENDED).filter(({ key }) => key !== shownKey);
  return requests.filter((one) => one.isListed || !(one.isDismissed || old.includes(one)));
}

/** How a wait ended, judged from the call as it is `now`. `undefined` if it still waits. */
export function outcomeOf({ call, unconfirmed }: Request, now: Call): Outcome | undefined {
  if (now.state === call.state) return undefined;
  const error = now.error ?? "";
  const isApproval = call.state === "approval";
  const timeout = isApproval ? "the call timed out: nobody approved" : "the call timed out";
  if (error.startsWith(timeout)) return { kind: "timed out", detail: afterColon(error) };
  if (error.startsWith("the call was cancelled by")) {
    return { kind: "cancelled", detail: "the agent withdrew it" };
  }
  if (/^the (call was cancelled|bridge is closed): /.test(error)) {
    return { kind: "cancelled", detail: afterColon(error) };
  }
  const by = unconfirmed && fits(unconfirmed, now) ? undefined : "someone else";
  if (!isApproval) {
    return now.state === "failed"
      ? { kind: "failed", by, detail: error }
      : { kind: "answered", by };
  }
  if (DENIED.test(error)) return { kind: "denied", by, detail: error.replace(DENIED, "") };
  return { kind: "approved", by, detail: error && `it then failed with “${error}”` };
}

const afterColon = (text: string): string => text.slice(text.indexOf(": ") + 2);

/** Whether this answer would have left the call as it is. */
function fits(answer: Answer, { state, error = "", result }: Call): boolean {
  if (answer.approve) return !DENIED.test(error);
  if (answer.approve === false) {
    return DENIED.test(error) && error.replace(DENIED, "") === (answer.reason ?? "");
  }
  if (answer.error !== undefined) return error === answer.error;
  return state === "done" && plain(result) === plain(parseJson(JSON.stringify(answer.result)));
}

/** The outcome of an answer that the coordinator has accepted from this page. */
export function ownOutcome({ approve, reason, error }: Answer): Outcome {
  if (approve) return { kind: "approved", by: "you" };
  if (approve === false) return { kind: "denied", by: "you", detail: reason ?? undefined };
  if (error === undefined) return { kind: "answered", by: "you" };
  return { kind: "failed", by: "you", detail: plain(error) };
}

export function verbOf(call: Call, { kind }: Outcome): string {
  return kind === "failed" && isQuestion(call) ? "declined" : kind;
}

/** As in "Someone else denied publish: not today." */
export function tell(call: Call, outcome: Outcome): string {
  const verb = verbOf(call, outcome);
  const subject = isQuestion(call) ? "The question" : `The call of ${nameOf(call)}`;
  const event = outcome.by
    ? `${outcome.by === "you" ? "You" : "Someone else"} ${verb} ${nameOf(call)}`
    : `${subject} ${outcome.kind === "timed out" ? verb : `was ${verb}`}`;
  const detail = visible(shorten(outcome.detail ?? "", 300)).replace(/\.$/, "");
  return detail ? `${event}: ${detail}.` : `${event}.`;
}
