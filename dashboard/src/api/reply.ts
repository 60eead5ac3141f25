// A parsed value cannot say how it was written: `1.10`, `1e400` and a repeated key are all changed
// by parsing. A person who approves a call must see what the tool will get, so the text is kept.
import { visit } from "jsonc-parser";
import type { Call } from "runwarden";
import { fields, parseJson, plain } from "./json.ts";

const sources = new WeakMap<object, string>();

/** Parses a reply of the API. For a page of calls, it also keeps the text of their arguments. */
export function parseReply(text: string): unknown {
  const reply = parseJson(text);
  const { calls } = fields(reply);
  if (Array.isArray(calls)) keepSources(text, calls);
  return reply;
}

/** A call's arguments, exactly as the coordinator sent them. */
export function argsSource({ args }: Call): string {
  return sources.get(fields(args)) ?? plain(args);
}

function keepSources(text: string, calls: unknown[]): void {
  // The reply is the first object that is open, a call the second, and its arguments the third.
  const ARGS_DEPTH = 3;
  let depth = 0;
  let open: { start: number; args: object } | undefined;
  visit(text, {
    onObjectBegin(start, _length, _line, _column, path) {
      if (++depth !== ARGS_DEPTH) return;
      const [list, index, member] = path();
      const isArgs = list === "calls" && member === "args";
      open = isArgs ? { start, args: fields(fields(calls[Number(index)]).args) } : undefined;
    },
    onObjectEnd(end) {
      if (depth-- === ARGS_DEPTH && open) sources.set(open.args, text.slice(open.start, end + 1));
    },
  });
}
