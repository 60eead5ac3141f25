// Lays out a call's arguments as lines, from their JSON text, so that parsing changes nothing.
import { visit } from "jsonc-parser";

export interface Line {
  depth: number;
  key?: string;
  /** Its object has had this key before. Parsers disagree on which of the values counts. */
  isRepeatedKey?: boolean;
  /**
   * `literal` is a number, `true`, `false` or `null` as it was written. `string` is a whole string
   * that can stand between quotes. `text` is one line of any other string, under a `note`.
   */
  kind: "literal" | "string" | "text" | "bracket" | "note";
  text: string;
  /** The number of a `text` line. It is absent where the line continues a very long one. */
  number?: number;
}

/** No line is longer, so that a page can draw any arguments a part at a time. */
const LONGEST_LINE = 2000;
const SLICE = new RegExp(`.{1,${LONGEST_LINE}}`, "gsu");
const PART_LINES = 400;
const PART_CHARACTERS = 20_000;

/** `source` is a JSON object. Its own braces are left out. */
export function argumentLines(source: string): Line[] {
  const lines: Line[] = [];
  const keysOfOpen: Set<string>[] = [];
  let member: Pick<Line, "key" | "isRepeatedKey"> = {};
  let justOpened: Line | undefined;
  const depth = (): number => keysOfOpen.length - 1;

  function add(kind: Line["kind"], text: string): Line {
    const line = { depth: depth(), ...member, kind, text };
    if (line.depth >= 0) lines.push(line);
    member = {};
    justOpened = undefined;
    return line;
  }

  function addText(what: string, text: string): void {
    const rows = text.split("\n");
    add("note", rows.length > 1 ? `${what} of ${rows.length.toLocaleString("en")} lines` : what);
    for (const [index, row] of rows.entries()) {
      for (const [slice, text] of (row.match(SLICE) ?? [""]).entries()) {
        lines.push({ depth: depth(), kind: "text", text, number: slice ? undefined : index + 1 });
      }
    }
  }

  function open(bracket: string): void {
    justOpened = add("bracket", bracket);
    keysOfOpen.push(new Set());
  }

  function close(bracket: string): void {
    keysOfOpen.pop();
    if (justOpened) justOpened.text += bracket;
    else add("bracket", bracket);
    justOpened = undefined;
  }

  visit(source, {
    onObjectBegin: () => open("{"),
    onObjectEnd: () => close("}"),
    onArrayBegin: () => open("["),
    onArrayEnd: () => close("]"),
    onObjectProperty(key) {
      member = { isRepeatedKey: keysOfOpen.at(-1)?.has(key) };
      keysOfOpen.at(-1)?.add(key);
      if (fitsInQuotes(key)) member.key = key;
      else addText("a key, with its value below: text", key);
    },
    onLiteralValue(value, start, length) {
      if (typeof value !== "string") add("literal", source.slice(start, start + length));
      else if (fitsInQuotes(value)) add("string", value);
      else addText("text", value);
    },
  });
  return lines;
}

/** A string with a quote in it could pretend to end early, and escapes would be misread. */
function fitsInQuotes(text: string): boolean {
  return text.length <= LONGEST_LINE && !/["\n]/.test(text);
}

/** Splits lines into parts that are each quick to draw. */
export function inParts(lines: Line[]): Line[][] {
  const parts: Line[][] = [];
  let part: Line[] = [];
  let size = 0;
  for (const line of lines) {
    if (part.length === 0) parts.push(part);
    part.push(line);
    size += line.text.length + (line.key?.length ?? 0);
    if (part.length < PART_LINES && size < PART_CHARACTERS) continue;
    part = [];
    size = 0;
  }
  return parts;
}
