// Finds the characters that a person cannot see, or would take for a space. Unlike `visible`, this
// drops nothing, since it is for text that is about to be approved.

/** A stretch of ordinary text, or the name of a hidden character, such as "ESC" or "U+200B ×3". */
export interface Piece {
  text: string;
  isMark: boolean;
}

/** The last three are drawn blank, although Unicode counts them as symbols. */
const HIDDEN = String.raw`[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}]--[ ]]`;
const ANY_HIDDEN = new RegExp(HIDDEN, "v");
/** Joiners, variation selectors and tags are left alone only where they spell a standard emoji. */
const EMOJI_OR_HIDDEN = new RegExp(String.raw`(?=\p{Emoji})\p{RGI_Emoji}|(${HIDDEN})\1*`, "gv");

const NAMES = new Map([
  ["\0", "NUL"],
  ["\t", "TAB"],
  ["\n", "LF"],
  ["\r", "CR"],
  ["\x1b", "ESC"],
  ["\xa0", "NBSP"],
]);

export function markHidden(text: string): Piece[] {
  if (!ANY_HIDDEN.test(text)) return [{ text, isMark: false }];
  const pieces: Piece[] = [];
  let done = 0;
  for (const { 0: all, 1: hidden, index } of text.matchAll(EMOJI_OR_HIDDEN)) {
    if (hidden === undefined) continue;
    if (index > done) pieces.push({ text: text.slice(done, index), isMark: false });
    const times = all.length / hidden.length;
    pieces.push({ text: nameOf(hidden) + (times > 1 ? ` ×${times}` : ""), isMark: true });
    done = index + all.length;
  }
  if (done < text.length) pieces.push({ text: text.slice(done), isMark: false });
  return pieces;
}

function nameOf(character: string): string {
  const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase();
  return NAMES.get(character) ?? `U+${code.padStart(4, "0")}`;
}
