import { shorten, visible } from "../format.ts";
import type { Row } from "./items.ts";
import { readMarkdown } from "./markdown.ts";
import { block, checkbox, element, type Markup } from "./markup.ts";

const TITLE_LENGTH = 256;

/** What a row shows. */
export function markupOf(row: Row): Markup[] {
  const { style, source } = row;
  const text = source.replace(/\r?\n$/, "");
  switch (style) {
    case "head":
      return head(row);
    case "markdown":
      return readMarkdown(source);
    case "code":
      return [element("pre", [visible(text)])];
    case "fields":
      return text.split(/^([^\s:-][^\n:]*:)/m).map((part, index) => {
        return index % 2 ? element("span", [part], { class: "key" }) : part;
      });
    case "diff":
      return text.split("\n").flatMap(diffLine);
    case "todos":
      return [element("ul", text.split("\n").flatMap(todo))];
    default:
      return [text];
  }
}

export function titleOf({ item }: Row): string {
  return visible(shorten(item.title, TITLE_LENGTH));
}

function head(row: Row): Markup[] {
  const tags = (row.tags ?? []).map(({ text, tone }) =>
    element("span", [visible(shorten(text, 60))], { class: "badge", "data-tone": tone }),
  );
  const subject = row.source ? [element("span", [row.source], { class: "subject" })] : [];
  return [
    element("strong", [titleOf(row)]),
    ...[...subject, ...tags].flatMap((part) => [" ", part]),
  ];
}

function diffLine(line: string): Markup[] {
  return block(line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "div", [line]);
}

function todo(line: string): Markup[] {
  const [, mark, text = line] = /^\[(.)\] (.*)/s.exec(line) ?? [];
  const state = mark === "x" ? "done" : mark === ">" ? "in progress" : "to do";
  return block("li", mark ? [checkbox(state), text] : [text], {
    class: "task",
    "data-state": state,
  });
}
