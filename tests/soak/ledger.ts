// What each party saw, for the checker to compare.

import type { Json } from "../e2e/support/index.ts";
import { Random } from "./random.ts";

/**
 * What a run's agent does. The first two must complete, and the watchdog must fail the others.
 *
 * - `healthy` works, with one long silence inside a tool call.
 * - `dozing` is silent with nothing open until it is warned, and goes on during an outage.
 * - `wedged` stops working, but its heartbeats go on.
 * - `killed` vanishes.
 */
export type Kind = "healthy" | "dozing" | "wedged" | "killed";

/** The agent's side of a call: its result, a tool error, or the bridge's refusal. */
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
  runId?: string;

  readonly sent: Json[] = [];
  /** How many of `sent` the coordinator has acknowledged. */
  acknowledged = 0;
  readonly calls: Call[] = [];
  readonly approvals: Approval[] = [];
  /** What the agent declares that it can be sent. */
  can: string[] = [];
  /** The messages that the agent took, in order, each with the place of its receipt in `sent`. */
  readonly taken: { text: string; offset: number }[] = [];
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
  /** How often the tool server executed each call. */
  readonly executions = new Map<string, number>();

  /** What the coordinator holds at the end. */
  record?: Json;
  stored: Json[] = [];
  /** The messages after the opening ones. */
  listed: Json[] = [];

  constructor(name: string, kind: Kind) {
    this.name = name;
    this.kind = kind;
  }
}

export function canTake({ can }: Ledger, { interrupt }: Said): boolean {
  return can.includes(interrupt ? "interrupt" : "message");
}

/** Whether a dozing agent had a warning standing when the outage began in which it went on. */
export function answeredInAnOutage({ wokenAt, stored }: Ledger): boolean {
  if (!wokenAt) return false;
  return stored.findLast(({ at }) => at < wokenAt)?.chunk.name === "runwarden.warning";
}
