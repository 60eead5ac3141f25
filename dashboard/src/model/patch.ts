// Turns a part of a git patch into files and numbered lines. A patch can be gigabytes, so it is
// read in parts, and a part may begin or end anywhere.
import { parsePatch, type StructuredPatch, type StructuredPatchHunk } from "diff";

export interface DiffLine {
  kind: "added" | "removed" | "context" | "hunk" | "note";
  text: string;
  oldNumber?: number;
  newNumber?: number;
}

export interface FileChange {
  path: string;
  kind: "changed" | "new" | "deleted" | "renamed" | "copied";
  /** The path before a rename or a copy. */
  from?: string;
  oldMode?: string;
  newMode?: string;
  binary: boolean;
  added: number;
  removed: number;
  lines: DiffLine[];
  /** Why `lines` is not the whole change. */
  lacks?: "cut" | "malformed";
}

export interface PatchPart {
  files: FileChange[];
  /** How many bytes come before the first file. */
  skipped: number;
  /** Where in the patch the next part starts, unless this is the last. */
  next?: number;
}

/** No line of a hunk or of binary data can start like this. */
const FILE_START = "\ndiff --git ";

/** `bytes` are those from `offset` on, of a patch of `total` bytes. */
export function readPatchPart(bytes: Uint8Array, offset: number, total: number): PatchPart {
  const starts = fileStarts(bytes, offset === 0);
  const isLast = offset + bytes.length >= total;
  const lastStart = starts.at(-1) ?? 0;
  const skipped = starts[0] ?? bytes.length;
  const decoder = new TextDecoder();
  const texts = starts.map((start, i) => decoder.decode(bytes.subarray(start, starts[i + 1])));
  const unfinished = isLast ? undefined : texts.pop();
  const files = texts.map((text) => readFile(text));
  if (isLast) return { files, skipped };
  // A file that starts late is left to the next part, in which it may fit.
  if (lastStart > bytes.length / 2) return { files, skipped, next: offset + lastStart - 1 };
  if (unfinished) files.push(readFile(unfinished, true));
  // The parts overlap, since the start of a file may lie across the end of this one.
  return { files, skipped, next: offset + bytes.length - (FILE_START.length - 1) };
}

function fileStarts(bytes: Uint8Array, atStart: boolean): number[] {
  // This decoding gives one character for each byte, so its indexes are offsets.
  const text = (atStart ? "\n" : " ") + new TextDecoder("latin1").decode(bytes);
  return Array.from(text.matchAll(new RegExp(FILE_START, "g")), (match) => match.index);
}

function readFile(text: string, isCut = false): FileChange {
  // The library reads the header apart from the hunks, because it trims the names in the `---` and
  // `+++` lines, and a name may end in a space.
  const headerEnd = text.search(/\n(--- |@@ |GIT binary patch\n)|$/);
  const header = parse(text.slice(0, headerEnd));
  const body = text.slice(headerEnd);
  const oldPath = header?.oldFileName?.slice("a/".length);
  const file: FileChange = {
    path: header?.newFileName?.slice("b/".length) ?? "(a name that cannot be read)",
    kind: "changed",
    oldMode: header?.oldMode,
    newMode: header?.newMode,
    binary: header?.isBinary === true || body.startsWith("\nGIT binary patch"),
    added: 0,
    removed: 0,
    lines: [],
  };
  if (header?.isCreate) file.kind = "new";
  if (header?.isDelete) file.kind = "deleted";
  if (header?.isRename || header?.isCopy) {
    file.kind = header.isCopy ? "copied" : "renamed";
    file.from = oldPath;
  }
  if (file.binary) return file;
  if (isCut) file.lacks = "cut";
  if (!header) return { ...file, lacks: "malformed" };

  const hunks = body.split(/\n(?=@@ )/).slice(1);
  for (const [i, text] of hunks.entries()) {
    const isWhole = !isCut || i < hunks.length - 1;
    const hunk = parse(isWhole ? text : closeHunk(text))?.hunks[0];
    if (!hunk || Number.isNaN(hunk.oldStart))
      return { ...file, lacks: isWhole ? "malformed" : "cut" };
    addHunk(file, text.split("\n", 1).join(), hunk);
  }
  return file;
}

/** Any agent can upload a file of the patch's name, so its text may be anything. */
function parse(text: string): StructuredPatch | undefined {
  try {
    return parsePatch(text)[0];
  } catch {
    return undefined;
  }
}

/** Makes the header of a hunk that was cut agree with the lines that are left, so that it parses. */
function closeHunk(hunk: string): string {
  const [title = "", ...lines] = hunk.split("\n");
  const [, oldStart, newStart] = /^@@ -(\d+)\S* \+(\d+)\S* @@/.exec(title) ?? [];
  if (!newStart) return "";
  // The last line is unfinished. It is kept if it is the only one, as in a minified file.
  const kept = (lines.length > 1 ? lines.slice(0, -1) : lines).filter((line) => line !== "");
  const oldLines = kept.filter((line) => /^[ -]/.test(line)).length;
  const newLines = kept.filter((line) => /^[ +]/.test(line)).length;
  return [`@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`, ...kept].join("\n");
}

function addHunk(file: FileChange, title: string, hunk: StructuredPatchHunk): void {
  let oldNumber = hunk.oldStart;
  let newNumber = hunk.newStart;
  file.lines.push({ kind: "hunk", text: title });
  for (const line of hunk.lines) {
    const text = line.slice(1);
    if (line.startsWith("+")) {
      file.added++;
      file.lines.push({ kind: "added", text, newNumber: newNumber++ });
    } else if (line.startsWith("-")) {
      file.removed++;
      file.lines.push({ kind: "removed", text, oldNumber: oldNumber++ });
    } else if (line.startsWith("\\")) {
      file.lines.push({ kind: "note", text: text.trim() });
    } else {
      file.lines.push({ kind: "context", text, oldNumber: oldNumber++, newNumber: newNumber++ });
    }
  }
}
