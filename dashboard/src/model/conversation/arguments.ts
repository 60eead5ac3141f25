// Makes a tool call's arguments readable. It goes by their shape and not by the tool's name, since
// every agent names its tools differently. Whatever it does not recognise is listed as it is.

import { fields, parseJson, plain } from "../../api/json.ts";
import type { Style } from "./items.ts";
import { isRecord, outline } from "./outline.ts";
import { isTodo, todoLines } from "./todos.ts";

type Args = Record<string, unknown>;

export interface Readable {
  /** What the call is about, such as its command or its path. */
  subject: string;
  sections: { style: Style; text: string }[];
}

const SUBJECTS = [
  ...["command", "cmd", "pattern", "query", "url"],
  ...["file_path", "filePath", "path", "description", "title"],
];
const EDITS = [
  ["old_string", "new_string"],
  ["oldString", "newString"],
  ["oldText", "newText"],
] as const;

export function readArguments(json: string): Readable {
  const parsed = parseJson(json);
  if (!isRecord(parsed)) return { subject: json, sections: [] };
  try {
    return read({ ...parsed });
  } catch {
    // JSON can be nested too deeply to be written out again.
    return { subject: json, sections: [] };
  }
}

/** An ACP agent gives an edit as its result: one line of JSON for each file. */
export function readResult(text: string): { style: Style; text: string } {
  const files = /^\{.*"diff"/.test(text) ? text.split("\n").map(parseJson).map(fields) : [];
  const isDiff = ({ type, newText }: Args): boolean =>
    type === "diff" && typeof newText === "string";
  if (files.length === 0 || !files.every(isDiff)) return { style: "mono", text };
  const lines = files.flatMap(({ path, oldText, newText }) => [
    plain(path),
    ...marked("-", plain(oldText)),
    ...marked("+", plain(newText)),
  ]);
  return { style: "diff", text: lines.join("\n") };
}

/** Each `take…` function removes from the arguments what it has shown. */
function read(args: Args): Readable {
  const todos = takeTodos(args);
  const files = takeList(args, "changes", isFileChange);
  const edits = [args, ...takeList(args, "edits", isEdit)].flatMap(takeEdit);
  const subject = files.length === 1 ? nameChange(files[0] as Args) : takeSubject(args);
  const diffs = files.flatMap((file) => [
    ...(files.length > 1 ? [nameChange(file)] : []),
    ...diffLines(file),
  ]);
  const sections: Readable["sections"] = [
    { style: "fields", text: outline(args) },
    { style: "diff", text: [...edits, ...diffs].join("\n") },
    { style: "todos", text: todos },
  ];
  return { subject, sections };
}

function takeString(args: Args, key: string | undefined): string {
  if (key === undefined) return "";
  const text = plain(args[key]);
  delete args[key];
  return text;
}

function takeSubject(args: Args): string {
  const key = SUBJECTS.find((name) => typeof args[name] === "string" && args[name]);
  return takeString(args, key);
}

function takeList(args: Args, key: string, fits: (entry: Args) => boolean): Args[] {
  const list = args[key];
  const isFit = (entry: unknown): boolean => isRecord(entry) && fits(entry);
  if (!Array.isArray(list) || list.length === 0 || !list.every(isFit)) return [];
  delete args[key];
  return list;
}

function editKeys(args: Args): readonly [string, string] | undefined {
  return EDITS.find((keys) => keys.every((key) => typeof args[key] === "string"));
}

function isEdit(entry: Args): boolean {
  return Object.keys(entry).length === 2 && editKeys(entry) !== undefined;
}

function takeEdit(args: Args): string[] {
  const [before, after] = editKeys(args) ?? [];
  return [...marked("-", takeString(args, before)), ...marked("+", takeString(args, after))];
}

function marked(mark: string, text: string): string[] {
  const lines = text ? text.replace(/\n$/, "").split("\n") : [];
  return lines.map((line) => mark + line);
}

function isFileChange({ path, kind, diff: _diff, movePath: _movePath, ...rest }: Args): boolean {
  return typeof path === "string" && typeof kind === "string" && Object.keys(rest).length === 0;
}

function nameChange({ kind, path, movePath }: Args): string {
  return `${kind} ${path}${movePath ? ` → ${plain(movePath)}` : ""}`;
}

/** For a file that it adds or deletes, Codex gives the contents in place of a diff. */
function diffLines({ kind, diff }: Args): string[] {
  return marked(kind === "add" ? "+" : kind === "delete" ? "-" : "", plain(diff));
}

function takeTodos(args: Args): string {
  return todoLines([...takeList(args, "todos", isTodo), ...takeList(args, "plan", isTodo)]);
}
