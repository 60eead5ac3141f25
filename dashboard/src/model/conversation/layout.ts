// Lays one item out as rows.

import { visible } from "../format.ts";
import { readArguments, readResult } from "./arguments.ts";
import type { Item, Row, Style } from "./items.ts";
import { type MarkdownPiece, MarkdownText } from "./markdown-text.ts";
import { cut, estimateLines } from "./pieces.ts";
import { callProgress, tagsOf } from "./status.ts";

/** How many lines of a long text show while it is folded. */
const SHORT_PREVIEW = 4;
const LONG_PREVIEW = 10;
/** A subject that is longer than this, or has several lines, goes below its title. */
const SUBJECT_LENGTH = 240;

export function rowsOf(item: Item): Row[] {
  if (!item.rows || item.hasChanged) {
    const layout = new Layout(item);
    describe(item, layout);
    item.rows = layout.rows;
    item.hasChanged = false;
  }
  return item.rows;
}

function describe(item: Item, layout: Layout): void {
  switch (item.kind) {
    case "answer":
    case "reasoning":
      if (item.title) layout.head();
      layout.markdown(item.markdown, item.kind === "reasoning" ? 0 : undefined);
      break;
    case "message":
    case "nudge":
    case "instructions":
      layout.head();
      layout.text("prose", item.text, item.kind === "instructions" ? 0 : LONG_PREVIEW);
      break;
    case "tool": {
      const { subject, sections } = readArguments(item.args);
      layout.head(subject, "mono");
      for (const { style, text } of sections) {
        const preview = style === "fields" ? SHORT_PREVIEW : LONG_PREVIEW;
        layout.text(style, text, style === "todos" ? undefined : preview);
      }
      layout.part = "result";
      const { text = "", hasFailed } = item.result ?? {};
      const result = readResult(text);
      layout.text(result.style, result.text, hasFailed ? LONG_PREVIEW : SHORT_PREVIEW);
      break;
    }
    case "subagent":
      layout.head(item.description);
      layout.part = "result";
      layout.text("prose", item.result ?? "", 0);
      layout.text("prose", item.failure ?? "");
      break;
    case "call":
      layout.head(callProgress(item));
      layout.text("prose", item.error, LONG_PREVIEW);
      break;
    case "plan":
      layout.head(item.explanation);
      layout.text("todos", item.todos);
      break;
    case "finish":
      layout.head();
      layout.markdown(new MarkdownText(item.answer));
      layout.text("fields", item.details, LONG_PREVIEW);
      break;
    case "output":
      // An empty line is a part of the output too.
      layout.text("mono", visible(item.text).trim() ? item.text : "\u200b", LONG_PREVIEW);
      break;
    case "other":
      layout.head(item.text, "fields", SHORT_PREVIEW);
      break;
    default:
      layout.head(item.text);
  }
}

/** Collects the rows of one item. */
class Layout {
  readonly rows: Row[] = [];
  part: Row["part"] = "body";
  readonly #item: Item;

  constructor(item: Item) {
    this.#item = item;
  }

  head(subject = "", style: Style = "prose", preview = LONG_PREVIEW): void {
    const item = this.#item;
    const text = visible(subject).trim();
    const fits = text.length <= SUBJECT_LENGTH && !text.includes("\n");
    const source = fits ? text : "";
    const tags = tagsOf(item);
    this.rows.push({
      key: `${item.id}.0`,
      item,
      part: "head",
      style: "head",
      source,
      lines: 1,
      tags,
    });
    if (!fits) this.text(style, subject, preview);
  }

  text(style: Style, raw: string, preview?: number): void {
    const text = raw && visible(raw).trimEnd();
    if (!text) return;
    for (const piece of cut(text)) {
      const row = this.#add(style, piece);
      if (preview === undefined) continue;
      // A fold that hid just a line or two would save no room.
      const isLong = preview === 0 || piece.isContinued || row.lines > preview + 2;
      row.preview = piece.continues ? 0 : isLong ? preview : undefined;
    }
  }

  markdown(text: MarkdownText, preview?: 0): void {
    for (const piece of text.pieces()) {
      this.#add(piece.isCode ? "code" : "markdown", piece).preview = preview;
    }
  }

  /** A row that has not changed is used again, so that it is not read or searched a second time. */
  #add(style: Style, { source, continues, isContinued }: MarkdownPiece): Row {
    const { part } = this;
    const item = this.#item;
    const index = this.rows.length;
    const old = item.rows?.[index];
    const isSame = old?.source === source && old.style === style && old.part === part;
    const row: Row = isSame
      ? old
      : { key: `${item.id}.${index}`, item, part, style, source, lines: estimateLines(source) };
    row.continues = continues;
    row.isContinued = isContinued;
    this.rows.push(row);
    return row;
  }
}
