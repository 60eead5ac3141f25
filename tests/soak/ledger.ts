// What each party saw, for the checker to compare.

import type { Json } from "../e2e/support/index.ts";

/** Healthy agents have long silences. Wedged ones stay in touch but stop working. */
export type Kind = "healthy" | "wedged" | "killed";

/** The agent's side of a call: its result, a tool error, or the bridge's refusal. */
export type Answer = { result: string } | { error: string };

export interface Call {
  /** Unique in the soak. The tool returns it. */
  key: string;
  tool: "charge" | "lookup";
  answer?: Answer;
}

/** One run. The agent's events that can be told apart carry their number as `soak`. */
export class Ledger {
  readonly name: string;
  readonly kind: Kind;
  runId?: string;

  readonly sent: Json[] = [];
  /** How many of `sent` the coordinator has acknowledged. */
  acknowledged = 0;
  readonly calls: Call[] = [];
  /** When the agent wedged or was killed. */
  diedAt?: number;
  /** Whether the agent got to the end of its script. */
  finished = false;
  /** Replies that the contract does not allow. */
  readonly surprises: string[] = [];

  /** What a viewer was sent, over all its connections, if the run had one. */
  tail?: { late: boolean; events: Json[]; record?: Json };
  /** The record in the `run.ended` webhook. */
  announced?: Json;
  /** How often the tool server executed each call. */
  readonly executions = new Map<string, number>();

  /** What the coordinator holds at the end. */
  record?: Json;
  stored: Json[] = [];

  constructor(name: string, kind: Kind) {
    this.name = name;
    this.kind = kind;
  }
}
