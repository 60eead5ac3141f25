// Turns a run's events, one at a time, into a conversation.

import type { Entry } from "runwarden";
import { type Fields, fields, plain } from "../api/json.ts";
import type { Item } from "./conversation/items.ts";
import { Notices } from "./conversation/notices.ts";
import { outline } from "./conversation/outline.ts";
import { Speech } from "./conversation/speech.ts";
import { Tree } from "./conversation/tree.ts";
import { Work } from "./conversation/work.ts";

export class Log {
  /** How many events it has been given. */
  size = 0;

  readonly #tree = new Tree();
  readonly #speech = new Speech(this.#tree);
  readonly #work = new Work(this.#tree);
  readonly #notices = new Notices(this.#tree, this.#work);

  get items(): readonly Item[] {
    return this.#tree.items;
  }

  add({ seq, at, chunk }: Entry, happenedAt = at): void {
    this.size++;
    this.#tree.now = { seq, at: happenedAt };
    this.#event(chunk);
  }

  #event(event: Fields): void {
    const work = this.#work;
    switch (event.type) {
      case "TEXT_MESSAGE_START":
        this.#speech.start("answer", event);
        break;
      case "TEXT_MESSAGE_CONTENT":
      case "TEXT_MESSAGE_CHUNK":
        this.#speech.write("answer", event, work.speaker(event));
        break;
      case "TEXT_MESSAGE_END":
        this.#speech.end("answer", event);
        break;
      case "REASONING_MESSAGE_START":
        this.#speech.start("reasoning", event);
        break;
      case "REASONING_MESSAGE_CONTENT":
      case "REASONING_MESSAGE_CHUNK":
        this.#speech.write("reasoning", event, work.speaker(event));
        break;
      case "REASONING_MESSAGE_END":
        this.#speech.end("reasoning", event);
        break;
      case "REASONING_START":
      case "REASONING_END":
        break;
      case "TOOL_CALL_START":
        work.startTool(event);
        break;
      case "TOOL_CALL_CHUNK":
      case "TOOL_CALL_ARGS":
        work.addArguments(event);
        break;
      case "TOOL_CALL_END":
        work.endArguments(event);
        break;
      case "TOOL_CALL_RESULT":
        work.endTool(event);
        break;
      case "STEP_STARTED":
        work.startStep(event);
        break;
      case "STEP_FINISHED":
        work.endStep(event);
        break;
      case "SUBAGENT_STARTED":
        work.startSubagent(event);
        break;
      case "SUBAGENT_FINISHED":
      case "SUBAGENT_ERROR":
        work.endSubagent(event);
        break;
      case "RUN_STARTED":
        this.#tree.note("note", "Started");
        break;
      case "RUN_FINISHED":
      case "RUN_ERROR":
        this.#end(event);
        break;
      case "CUSTOM":
        this.#notices.add(event);
        break;
      default: {
        const { type, ...rest } = event;
        this.#tree.note("other", plain(type), outline(rest), work.speaker(event));
      }
    }
  }

  #end({ type, code, message, result, outcome }: Fields): void {
    const tree = this.#tree;
    if (type === "RUN_ERROR") tree.note("error", plain(code) || "Error", plain(message));
    else {
      const isNews = typeof result !== "string" || !this.#speech.endsWith(result);
      const isText = typeof result === "string";
      tree.add({
        kind: "finish",
        title: "Finished",
        answer: isText && isNews ? result : "",
        details: [
          isText ? "" : outline(result),
          outcome && fields(outcome).type !== "success" ? outline({ outcome }) : "",
        ]
          .filter(Boolean)
          .join("\n"),
      });
    }
    // What comes from now on is late, and must not pass for a part of something earlier.
    tree.hasEnded = true;
    this.#speech.endAll();
    this.#notices.endLines();
  }
}
