// A conversation is a tree of items. An item is shown as one or more rows, each of bounded size, so
// that the page can hold just the rows that are on screen, however long an item is.

import type { MarkdownText } from "./markdown-text.ts";

interface Common {
  id: string;
  /** The event that began it. An opening message has none. */
  seq?: number;
  /** A note of the page's own has no time. */
  at?: number;
  /** When it ended, if it is something that takes time. */
  end?: number;
  /** It began after the run had ended. */
  isLate?: boolean;
  /** The subagent whose work it is or, for a subagent, the tool call that started it. */
  parent?: Item;
  /** How many subagents it is inside. */
  depth: number;
  title: string;
  /** Whether it is unfolded. */
  isOpen?: boolean;
  /** Its rows, as of when they were last asked for. */
  rows?: Row[];
  hasChanged?: boolean;
}

/** What the agent wrote. */
export interface Words extends Common {
  kind: "answer" | "reasoning";
  markdown: MarkdownText;
}

/** What the agent was told. */
export interface Message extends Common {
  kind: "message" | "nudge" | "instructions";
  text: string;
  state: string;
  isInterrupt?: boolean;
  isDeliveredLate?: boolean;
}

export interface Tool extends Common {
  kind: "tool";
  args: string;
  hasAllArgs?: boolean;
  /** Only its result was reported, so its duration is unknown. */
  lacksStart?: boolean;
  result?: { text: string; hasFailed: boolean; exitCode: string; isLate: boolean };
  children: Item[];
}

export interface Subagent extends Common {
  kind: "subagent";
  description: string;
  result?: string;
  failure?: string;
  /** Its start was not reported, so its end will not be either. */
  lacksStart?: boolean;
  children: Item[];
}

/** A call of a host tool, a permission prompt or a question. */
export interface BridgeCall extends Common {
  kind: "call";
  states: string[];
  isAgents: boolean;
  error: string;
}

export interface Finish extends Common {
  kind: "finish";
  /** The run's result, if that is text which the agent has not written already. */
  answer: string;
  details: string;
}

/** The agent's to-do list, where that is not a tool's arguments. */
export interface Plan extends Common {
  kind: "plan";
  explanation: string;
  todos: string;
}

export interface Note extends Common {
  kind: "step" | "output" | "warning" | "error" | "note" | "other";
  text: string;
}

export type Item = Words | Message | Tool | Subagent | BridgeCall | Finish | Plan | Note;

/** How a row's source is read. */
export type Style = "head" | "markdown" | "code" | "prose" | "mono" | "fields" | "diff" | "todos";

export interface Tag {
  text: string;
  tone: "good" | "ask" | "warn" | "bad" | "idle" | "late";
}

export interface Row {
  key: string;
  item: Item;
  /** A result comes after the item's children, and the rest before them. */
  part: "head" | "body" | "result";
  style: Style;
  source: string;
  /** About how many lines it takes. */
  lines: number;
  /** How many of its lines show while its item is folded. If this is absent, they all do. */
  preview?: number;
  /** Its block of code or text began in the row before. */
  continues?: boolean;
  /** Its block of code or text goes on in the next row. */
  isContinued?: boolean;
  tags?: Tag[];
  /** What it reads as on screen, once a search has needed that. */
  text?: string;
}
