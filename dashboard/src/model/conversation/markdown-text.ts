import { lineEnd, PIECE_LENGTH, PIECE_LINES, type Piece } from "./pieces.ts";

export interface MarkdownPiece extends Piece {
  /** It is the inside of a code block, and so is not read as Markdown. */
  isCode?: boolean;
}

const FENCE = /^([ \t>]*(?:(?:[-+*]|\d+[.)]) +)?)(`{3,}(?=[^`]*$)|~{3,})/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ \t|:-]+\r?\n$/;
const LIST_ITEM = /^([-+*]|\d+[.)]) /;
/** A table whose heading is longer than this does not have it repeated. */
const HEADING_LENGTH = 1000;

/**
 * Markdown that is still being written, in pieces that can each be read alone. A piece ends between
 * two blocks if it can. A longer code block goes on as code, and a longer table gets its heading
 * again. Finished pieces never change, so the work for each delta does not grow with the message.
 */
export class MarkdownText {
  whole = "";
  readonly #finished: MarkdownPiece[] = [];
  /** The whole lines of the piece that is being filled. */
  #piece: MarkdownPiece = { source: "" };
  #lines = 0;
  #previousLine = "";
  /** What has come since the last whole line. */
  #rest = "";
  /** The code block that is open: what closes it, and what its list or quote puts before a line. */
  #fence?: { closing: RegExp; indent: RegExp };
  #tableHeading = "";

  constructor(text = "") {
    this.append(text);
  }

  append(delta: string): void {
    this.whole += delta;
    this.#rest += delta;
  }

  pieces(): MarkdownPiece[] {
    let at = 0;
    for (let end = lineEnd(this.#rest, at); end !== undefined; end = lineEnd(this.#rest, at)) {
      this.#addLine(this.#rest.slice(at, end));
      at = end;
    }
    this.#rest = this.#rest.slice(at);
    const rest = this.#piece.isCode ? this.#codeOf(this.#rest) : this.#rest;
    const last = { ...this.#piece, source: this.#piece.source + rest };
    return last.source.trim() || last.isCode ? [...this.#finished, last] : this.#finished;
  }

  #addLine(line: string): void {
    const closesFence = this.#fence?.closing.test(line);
    if (!closesFence && this.#endsBefore(line)) {
      const isCode = this.#fence !== undefined;
      this.#piece.isContinued = isCode;
      const heading = isCode || !line.trim() ? "" : this.#tableHeading;
      this.#next({ source: heading, isCode, continues: isCode });
    }
    this.#piece.source += this.#piece.isCode ? this.#codeOf(line) : line;
    this.#lines++;

    if (closesFence) {
      this.#fence = undefined;
      if (this.#piece.isCode) this.#next({ source: "" });
    } else if (!this.#fence) this.#noteBlock(line);
    this.#previousLine = line;
  }

  #endsBefore(line: string): boolean {
    const length = this.#piece.source.length + line.length;
    const fullness = Math.max(length / PIECE_LENGTH, this.#lines / PIECE_LINES);
    if (this.#lines === 0 || fullness <= 0.5) return false;
    if (this.#fence) return fullness > 1.5;
    const startsBlock = !this.#previousLine.trim() && /^\S/.test(line);
    return LIST_ITEM.test(line) ? fullness > 1 : startsBlock || fullness > 1.5;
  }

  #noteBlock(line: string): void {
    const [, indent = "", marks] = FENCE.exec(line) ?? [];
    if (marks) {
      this.#fence = {
        closing: new RegExp(`^[ \\t>]{0,${indent.length + 3}}${marks[0]}{${marks.length},}\\s*$`),
        indent: new RegExp(`^[ \\t>]{0,${indent.length}}`),
      };
    }
    const heading = this.#previousLine + line;
    if (marks || !line.trim()) this.#tableHeading = "";
    else if (heading.length <= HEADING_LENGTH && TABLE_RULE.test(line)) {
      this.#tableHeading ||= heading;
    }
  }

  #codeOf(line: string): string {
    const fence = this.#fence;
    return !fence || fence.closing.test(line) ? "" : line.replace(fence.indent, "");
  }

  #next(piece: MarkdownPiece): void {
    this.#finished.push(this.#piece);
    this.#piece = piece;
    this.#lines = 0;
  }
}
