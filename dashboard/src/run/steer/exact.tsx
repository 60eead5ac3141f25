import type { JSX } from "preact";
import { markHidden } from "../../model/characters.ts";

/** Text with a badge for each hidden character. No text can look like a badge. */
export function Exact({ text }: { text: string }): JSX.Element {
  return (
    <bdi dir="ltr">
      {markHidden(text).map((piece, index) =>
        piece.isMark ? (
          <span key={index} class="hidden-character" title="A character that cannot be seen">
            {piece.text}
          </span>
        ) : (
          piece.text
        ),
      )}
    </bdi>
  );
}
