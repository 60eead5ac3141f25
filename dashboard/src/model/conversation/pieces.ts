// Long text is shown in pieces, because a row of unbounded size would be slow to lay out.

export const PIECE_LENGTH = 4000;
export const PIECE_LINES = 80;
/** About how many characters fit on a line. */
const LINE_LENGTH = 110;

export interface Piece {
  source: string;
  /** It begins inside a block that an earlier piece opened. */
  continues?: boolean;
  isContinued?: boolean;
}

/**
 * Where the line that starts at `from` ends, after its line feed. A line that is too long for a piece
 * is ended early, after a space if it has one. `undefined` if the text ends first.
 */
export function lineEnd(text: string, from: number): number | undefined {
  const ahead = text.slice(from, from + PIECE_LENGTH);
  const feed = ahead.indexOf("\n");
  if (feed >= 0) return from + feed + 1;
  if (text.length - from <= PIECE_LENGTH) return undefined;
  const space = ahead.lastIndexOf(" ");
  if (space > PIECE_LENGTH / 2) return from + space + 1;
  const halvesCharacter = (text.codePointAt(from + PIECE_LENGTH - 1) ?? 0) > 0xffff;
  return from + PIECE_LENGTH - Number(halvesCharacter);
}

/** Cuts plain text between its lines. */
export function cut(text: string): Piece[] {
  const pieces: Piece[] = [];
  let start = 0;
  let lines = 0;
  for (let at = 0; at < text.length; lines++) {
    const end = lineEnd(text, at) ?? text.length;
    if (lines === PIECE_LINES || end - start > PIECE_LENGTH) {
      pieces.push({ source: text.slice(start, at), continues: start > 0, isContinued: true });
      start = at;
      lines = 0;
    }
    at = end;
  }
  pieces.push({ source: text.slice(start), continues: start > 0 });
  return pieces;
}

export function estimateLines(text: string): number {
  const wrapped = (line: string): number => Math.ceil(line.length / LINE_LENGTH) || 1;
  return text.split("\n").reduce((sum, line) => sum + wrapped(line), 0);
}
