import { type Fields, plain } from "../../api/json.ts";
import type { Subagent, Words } from "./items.ts";
import { MarkdownText } from "./markdown-text.ts";
import type { Tree } from "./tree.ts";

type Kind = Words["kind"];

/** The supervisor opens such a step beside reasoning, for the watchdog's sake. */
const REASONING_STEP = /^(thinking$|reasoning\b)/;

/** Joins the pieces of the agent's answers and reasoning, however they are interleaved. */
export class Speech {
  readonly #tree: Tree;
  readonly #open = new Map<string, Words>();
  /** The roles of messages that have started and have no text yet. */
  readonly #roles = new Map<string, string>();

  constructor(tree: Tree) {
    this.#tree = tree;
  }

  start(kind: Kind, event: Fields): void {
    this.#open.delete(keyOf(kind, event));
    this.#roles.set(keyOf(kind, event), plain(event.role));
  }

  write(kind: Kind, event: Fields, speaker?: Subagent): void {
    const delta = plain(event.delta);
    if (!delta) return;
    const key = keyOf(kind, event);
    const last = this.#tree.childrenOf(speaker).at(-1);
    // AG-UI lets a chunk leave out its id to go on with the message before it.
    const unnamed = last?.kind === kind && last.end === undefined ? last : undefined;
    const known = plain(event.messageId) ? this.#open.get(key) : unnamed;
    const words = known ?? this.#begin(kind, event, speaker);
    words.markdown.append(delta);
    this.#tree.change(words);
  }

  #begin(kind: Kind, event: Fields, speaker?: Subagent): Words {
    const key = keyOf(kind, event);
    const siblings = this.#tree.childrenOf(speaker);
    const last = siblings.at(-1);
    const isItsStep =
      kind === "reasoning" &&
      last?.kind === "step" &&
      last.end === undefined &&
      REASONING_STEP.test(last.title);
    if (isItsStep) siblings.pop();

    const role = this.#roles.get(key) ?? plain(event.role);
    this.#roles.delete(key);
    const title = kind === "reasoning" ? "Reasoning" : role === "assistant" ? "" : role;
    const words = this.#tree.add({ kind, title, markdown: new MarkdownText() }, speaker);
    if (isItsStep) words.at = last.at;
    this.#open.set(key, words);
    return words;
  }

  end(kind: Kind, event: Fields): void {
    const key = keyOf(kind, event);
    const words = this.#open.get(key);
    if (words) words.end = this.#tree.now.at;
    this.#open.delete(key);
    this.#roles.delete(key);
  }

  endAll(): void {
    this.#open.clear();
  }

  /** Whether `text` is the agent's last answer, or its last few together. Spacing is ignored. */
  endsWith(text: string): boolean {
    const squeeze = (spaced: string): string => spaced.replace(/\s+/g, "");
    let rest = squeeze(text);
    for (const item of this.#tree.items.toReversed()) {
      if (!rest) break;
      if (item.kind !== "answer") continue;
      const answer = squeeze(item.markdown.whole);
      if (!rest.endsWith(answer)) return false;
      rest = rest.slice(0, rest.length - answer.length);
    }
    return !rest;
  }
}

/** The end of a message need not name its subagent, so that is no part of the key. */
function keyOf(kind: Kind, event: Fields): string {
  return `${kind} ${plain(event.messageId)}`;
}
