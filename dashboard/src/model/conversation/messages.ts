// What the agent was told: the messages that opened the run, and those that were sent later.

import type { Message as Listed } from "runwarden";
import { type Fields, plain } from "../../api/json.ts";
import { contentText } from "./content.ts";
import type { Item, Message } from "./items.ts";
import { MarkdownText } from "./markdown-text.ts";
import type { Tree } from "./tree.ts";

/** Keeps each later message together with its receipt. */
export class Messages {
  readonly #tree: Tree;
  readonly #sent = new Map<string, Message>();

  constructor(tree: Tree) {
    this.#tree = tree;
  }

  has(messageId: string): boolean {
    return this.#sent.has(messageId);
  }

  change({ messageId, state, from, interrupt, content }: Fields): void {
    const tree = this.#tree;
    const known = this.#sent.get(plain(messageId));
    if (known && (state !== "delivered" || tree.hasEnded)) {
      tree.change(known, { state: plain(state), isDeliveredLate: state === "delivered" });
      return;
    }
    // A message moves to where the agent took it, since all before that was done without it.
    if (known) tree.items.splice(tree.items.lastIndexOf(known), 1);
    const message = tree.add({
      kind: from === "watchdog" ? "nudge" : "message",
      title: from === "watchdog" ? "Watchdog" : "Message",
      text: known?.text ?? contentText(content),
      state: plain(state),
      isInterrupt: known?.isInterrupt ?? interrupt === true,
    });
    this.#sent.set(plain(messageId), message);
  }
}

const ROLES = new Map([
  ["user", "Earlier message"],
  ["system", "System prompt"],
  ["developer", "Developer's instructions"],
  ["tool", "Earlier tool result"],
]);

/** The last message of the user's is the prompt. The others are its history, or instructions. */
export function openingItems(messages: Listed[]): Item[] {
  const prompt = messages.findLast(isUsers);
  return messages.map((message, index): Item => {
    const { role, at, content } = message;
    const common = { id: `opening${index}`, at, depth: 0 };
    const text = contentText(content) || "[no text]";
    if (role === "assistant") {
      return {
        ...common,
        kind: "answer",
        title: "Earlier answer",
        markdown: new MarkdownText(text),
      };
    }
    const title = message === prompt ? "Prompt" : (ROLES.get(role || "user") ?? role);
    const kind = isUsers(message) ? "message" : "instructions";
    return { ...common, kind, title, text, state: "opening" };
  });
}

/** A message that was given as bare text has no role. */
function isUsers({ role }: Listed): boolean {
  return role === "user" || role === "";
}
