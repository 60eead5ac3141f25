import { type Fields, fields, plain } from "../../api/json.ts";
import type { Note } from "./items.ts";
import { Messages } from "./messages.ts";
import { outline } from "./outline.ts";
import { readPlan } from "./todos.ts";
import type { Tree } from "./tree.ts";
import type { Work } from "./work.ts";

/** Reads `CUSTOM` events: the coordinator's, the supervisor's and the agent's own. */
export class Notices {
  readonly #tree: Tree;
  readonly #work: Work;
  readonly #messages: Messages;
  /** For each stream, the line of output whose end has not come yet. */
  readonly #partialLines = new Map<string, Note>();

  constructor(tree: Tree, work: Work) {
    this.#tree = tree;
    this.#work = work;
    this.#messages = new Messages(tree);
  }

  add(event: Fields): void {
    const tree = this.#tree;
    const value = fields(event.value);
    switch (event.name) {
      case "agent.output":
        if (typeof value.text === "string") this.#output(value);
        else this.#unknown(event);
        break;
      case "runwarden.call":
        this.#work.changeCall(value);
        break;
      case "runwarden.message":
        this.#messages.change(value);
        break;
      case "agent.receipt":
        // The coordinator follows a receipt with a change of the message, which is what is shown.
        if (!this.#messages.has(plain(value.messageId))) this.#unknown(event);
        break;
      case "runwarden.warning":
      case "supervisor.warning":
        tree.note("warning", plain(value.code) || "Warning", plain(value.message ?? event.value));
        break;
      case "supervisor.starting":
        tree.note("note", "Starting the agent", plain(event.value));
        break;
      case "agent.conversation":
        tree.note("note", "Conversation", plain(value.id ?? event.value));
        break;
      case "supervisor.usage":
      case "supervisor.processes":
        // These are frequent, and the record has the latest.
        break;
      default:
        this.#unknown(event);
    }
  }

  endLines(): void {
    this.#partialLines.clear();
  }

  #unknown(event: Fields): void {
    const title = plain(event.name) || "CUSTOM";
    this.#tree.note("other", title, outline(event.value), this.#work.speaker(event));
  }

  #output({ text, stream, partial }: Fields): void {
    const key = plain(stream);
    const plan =
      partial === true || this.#partialLines.has(key) ? undefined : readPlan(plain(text));
    if (plan) {
      const { explanation, todos } = plan;
      this.#tree.add({ kind: "plan", title: "Plan", explanation: plain(explanation), todos });
      return;
    }
    const line =
      this.#partialLines.get(key) ?? this.#tree.add({ kind: "output", title: "", text: "" });
    this.#tree.change(line, { text: line.text + plain(text) });
    if (partial === true) this.#partialLines.set(key, line);
    else this.#partialLines.delete(key);
  }
}
