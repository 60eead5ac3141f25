import { plain } from "../../api/json.ts";

/** A value that is nested deeper is shown as JSON, since its indentation would leave no room. */
const DEEPEST = 8;

/** Writes any value for people: a key and its value on each line, with no quotes or escapes. */
export function outline(value: unknown): string {
  return value === undefined || value === null ? "" : lines(value, 0).join("\n");
}

/** An object that is neither an array nor a number that `parseJson` has kept as its digits. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return value instanceof Object && !Array.isArray(value);
}

function hasMembers(value: unknown): value is object {
  return value instanceof Object && Object.keys(value).length > 0;
}

function lines(value: unknown, depth: number): string[] {
  if (depth >= DEEPEST || !hasMembers(value)) {
    if (depth === 0 && isRecord(value)) return [];
    return (value === null ? "null" : plain(value) || (depth ? '""' : "")).split("\n");
  }
  return Object.entries(value).flatMap(([key, member]) => {
    const inner = lines(member, depth + 1);
    if (Array.isArray(value)) return inner.map((line, index) => (index ? "  " : "- ") + line);
    if (inner.length === 1 && !hasMembers(member)) return [`${key}: ${inner[0]}`];
    return [`${key}:`, ...inner.map((line) => `  ${line}`)];
  });
}
