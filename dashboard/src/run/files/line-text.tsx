import type { JSX } from "preact";
import { markHidden } from "../../model/characters.ts";

/** Later marks in a line are plain text, so that no line has more elements than this. */
const MOST_BADGES = 10;

/** A line of code, with a mark for each hidden character other than a tab. */
export function LineText({ text }: { text: string }): JSX.Element {
  const pieces = text
    .split(/(\t+)/)
    .flatMap((part, i) => (i % 2 ? { text: part, isMark: false } : markHidden(part)));
  const marked: (string | JSX.Element)[] = [];
  let plain = "";
  for (const piece of pieces) {
    if (piece.isMark && marked.length < 2 * MOST_BADGES) {
      // Every line of a Windows file ends in one, so it must not draw the eye.
      const isUsual = piece.text === "CR" && piece === pieces.at(-1);
      marked.push(
        plain,
        <span class={isUsual ? "line-end" : "hidden-character"}>{piece.text}</span>,
      );
      plain = "";
    } else {
      plain += piece.isMark ? `‹${piece.text}›` : piece.text;
    }
  }
  return (
    <>
      {marked}
      {plain}
    </>
  );
}
