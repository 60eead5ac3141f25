// What each party saw, for the checker to compare.

import type { Json } from "../e2e/support/index.ts";
import type { File } from "./files.ts";
import { Random } from "./random.ts";

/**
 * What a run's agent does. The first three must complete, and the watchdog must fail the next two.
 *
 * - `healthy` works, with one long silence inside a tool call.
 * - `dozing` is silent with nothing open until it is warned, and goes on during an outage.
 * - `brief` finishes at once.
 * - `wedged` stops working and ignores a nudge, but its heartbeats go on.
 * - `killed` vanishes.
 * - `failing` reports an error of its own.
 * - `interrupted` reports that its sandbox is being shut down.
 * - `cancelled` is cancelled by the app, and then reports the same as `interrupted`.
 */
export type Kind =
  "healthy" | "dozing" | "brief" | "wedged" | "killed" | "failing" | "interrupted" | "cancelled";

export type Answer = { result: string } | { error: string };

export interface Call {
  /** Unique in the soak. The tool returns it. */
  key: string;
  tool: "charge" | "lookup";
  madeAt: number;
  answer?: Answer;
  answeredAt?: number;
}

/** A message from the app, with the reply to it. */
export interface Said {
  /** Unique in the soak. */
  text: string;
  interrupt: boolean;
  messageId?: string;
  refusal?: { code: string; at: number };
}

/** How a wait for a person ended. A call is `cut off` by a restart while it executes. */
export type Outcome = "allowed" | "denied" | "interrupted" | "cut off";

/** The agent's own permission prompt, or its call of the host tool that needs approval. */
export interface Approval {
  /** Unique in the soak. */
  key: string;
  isPrompt: boolean;
  wasParked?: boolean;
  outcome?: Outcome;
}

/** The reason that the app gives when it denies an approval. */
export const DENIAL = "the soak says no";

/** What the app decides. It follows from the key, so that every party knows what is right. */
export function isApproved(key: string): boolean {
  return new Random(key).percent(65);
}

/** One run. Its agent numbers its events in the field `soak`, so that each can be found again. */
export class Ledger {
  readonly name: string;
  readonly kind: Kind;
  readonly threadId: string;
  runId?: string;
  /** How many retries the run should have. */
  retries = 1;
  /** The run that this one retries, as far as the runner can tell. */
  retryOf?: string;
  /** The first launch that reached the runner. Only the runs of `Queues` are launched. */
  launch?: { at: number; runId: string; agentToken: string; bridgeToken: string };

  readonly sent: Json[] = [];
  /** How many of `sent` the coordinator has acknowledged. */
  acknowledged = 0;
  readonly calls: Call[] = [];
  readonly approvals: Approval[] = [];
  /** What the agent declares that it can be sent. */
  can: string[] = [];
  /** The messages that the agent took, in order, each with the place of its receipt in `sent`. */
  readonly taken: { text: string; offset: number }[] = [];
  /** What the agent has to hand in, if it declares `collect`. */
  files?: File[];
  /** When a simulated agent's last upload was acknowledged. It is infinite until then. */
  handedInAt?: number;
  /** When the agent wedged or was killed. */
  diedAt?: number;
  /** When a dozing agent was told to go on. */
  wokenAt?: number;
  /** Whether the agent got to the end of its script. */
  finished = false;
  /** Replies that the contract does not allow. */
  readonly surprises: string[] = [];

  readonly said: Said[] = [];
  /** The ids in `message.undelivered` webhooks. */
  readonly reportedUndelivered = new Set<string>();
  /** The key of each call in a `call.waiting` webhook, by the call's id. */
  readonly asked = new Map<string, string>();
  /** What a viewer was sent, over all its connections, if the run had one. */
  tail?: { late: boolean; events: Json[]; record?: Json };
  /** The deadline in the first `run.warning` webhook. */
  firstDeadline?: number;
  /** The record in the `run.ended` webhook. */
  announced?: Json;
  /** When the first `run.settled` webhook came. */
  settledAt?: number;
  /** How often the tool server executed each call. */
  readonly executions = new Map<string, number>();

  /** What the coordinator holds at the end. */
  record?: Json;
  stored: Json[] = [];
  /** The app's messages after the opening ones. */
  listed: Json[] = [];
  /** The watchdog's messages. */
  nudges: Json[] = [];
  /** The artifacts, described from the bytes that were downloaded. */
  artifacts: File[] = [];

  constructor(name: string, kind: Kind, threadId = name) {
    this.name = name;
    this.kind = kind;
    this.threadId = threadId;
  }
}

/** What a rule may need to know besides the run itself. */
export interface Context {
  /** The times at which workerd was started. */
  starts: number[];
  /** All the runs of the run's thread. */
  thread: Ledger[];
}

/** Describes how a run broke the rule, or gives a falsy value if the run kept it. */
export type Rule = (run: Ledger, context: Context) => string | false;

export function noteFailure(ledger: Ledger, error: Error): void {
  if (error.name !== "AbortError") ledger.surprises.push(String(error));
}

export function hasFiles({ files = [] }: Ledger): boolean {
  return files.length > 0;
}

export function canTake({ can }: Ledger, { interrupt }: Said): boolean {
  return can.includes(interrupt ? "interrupt" : "message");
}

/** Whether a dozing agent had a warning standing when the outage began in which it went on. */
export function answeredInAnOutage({ wokenAt, stored }: Ledger): boolean {
  if (!wokenAt) return false;
  return stored.findLast(({ at }) => at < wokenAt)?.chunk.name === "runwarden.warning";
}
