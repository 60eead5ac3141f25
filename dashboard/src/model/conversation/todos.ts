// Reads the to-do lists of the agents, each of which has a shape of its own.

import { type Fields, fields, parseJson } from "../../api/json.ts";

const MARKS = new Map<unknown, string>([
  ["completed", "x"],
  ["in_progress", ">"],
  ["inProgress", ">"],
  ["pending", " "],
]);

const textOf = (todo: Fields): unknown =>
  todo.content ?? todo.step ?? todo.description ?? todo.text;

function statusOf({ status, completed }: Fields): unknown {
  if (typeof completed !== "boolean") return status;
  return completed ? "completed" : "pending";
}

export function isTodo(todo: Fields): boolean {
  return typeof textOf(todo) === "string" && typeof statusOf(todo) === "string";
}

/** One line for each entry, such as "[x] Run the tests". */
export function todoLines(todos: Fields[]): string {
  return todos
    .map((todo) => {
      const mark = MARKS.get(statusOf(todo));
      const line = `[${mark ?? " "}] ${textOf(todo)}${mark ? "" : ` (${statusOf(todo)})`}`;
      return line.replace(/[\r\n]+/g, " ");
    })
    .join("\n");
}

/**
 * AG-UI has no event for a plan, so the supervisor passes those of Codex and of ACP agents on as
 * lines of output. This gives `undefined` for any other line.
 */
export function readPlan(line: string): { explanation: unknown; todos: string } | undefined {
  if (!line.startsWith("{") || !/plan|todo_list/.test(line)) return undefined;
  const message = fields(parseJson(line));
  const params = fields(message.params);
  const update = fields(params.update);
  const item = fields(message.item);
  const list =
    (message.method === "turn/plan/updated" && params.plan) ||
    (update.sessionUpdate === "plan" && update.entries) ||
    (item.type === "todo_list" && item.items);
  if (!Array.isArray(list) || !list.map(fields).every(isTodo)) return undefined;
  return { explanation: params.explanation, todos: todoLines(list) };
}
