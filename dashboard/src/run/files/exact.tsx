import type { JSX } from "preact";

/** Runs of characters that are not drawn, reorder the text, or pass for a space. */
const UNSEEN = /((?:(?![ \t])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}])+)/u;
/** Later ones are written out without an element of their own. */
const MOST_MARKED = 10;

function written(unseen: string): string {
  const hex = (c: string): string => (c.codePointAt(0) ?? 0).toString(16).toUpperCase();
  const names = Array.from(unseen, (c) => (c === "\r" ? "CR" : `U+${hex(c).padStart(4, "0")}`));
  return `‹${names.join(" ")}›`;
}

/** Shows every character of a name or a line. Unlike `visible`, it takes nothing away. */
export function Exact({ text }: { text: string }): JSX.Element {
  const pieces = text.split(UNSEEN).map((piece, i) => (i % 2 ? written(piece) : piece));
  const marked = pieces.slice(0, 2 * MOST_MARKED).map((piece, i) =>
    i % 2 ? (
      <span key={i} class="unseen" data-tone={piece === "‹CR›" ? "idle" : "warn"}>
        {piece}
      </span>
    ) : (
      piece
    ),
  );
  return (
    <>
      {marked}
      {pieces.slice(2 * MOST_MARKED).join("")}
    </>
  );
}
