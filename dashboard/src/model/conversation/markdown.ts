// Reads Markdown into markup. The tags and attributes all come from this file, never from the text.

import { decodeHTMLStrict } from "entities/decode";
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { visible } from "../format.ts";
import { block, checkbox, element, type Markup, textOf } from "./markup.ts";

const PROTOCOLS = ["http:", "https:", "mailto:"];
const DEEPEST = 24;
/** How many spans of text one piece may have. A table's short rows are filled up with empty ones. */
const MOST_SPANS = 4000;

/** Gives up on text that would take far more time, stack or elements than its length suggests. */
class BoundedLexer extends Lexer {
  #depth = 0;
  #spans = 0;

  #within<T>(read: () => T): T {
    if (++this.#depth > DEEPEST || ++this.#spans > MOST_SPANS)
      throw new RangeError("too intricate");
    const tokens = read();
    this.#depth--;
    return tokens;
  }

  // biome-ignore lint/suspicious/noExplicitAny: it must fit both of the method's overloads
  override blockTokens(source: string, tokens?: Token[], isClipped?: boolean): any {
    return this.#within(() => super.blockTokens(source, tokens, isClipped));
  }

  override inlineTokens(source: string, tokens?: Token[]): Token[] {
    return this.#within(() => super.inlineTokens(source, tokens));
  }
}

export function readMarkdown(source: string): Markup[] {
  const text = visible(source);
  try {
    return all(new BoundedLexer({ gfm: true, breaks: true }).lex(text));
  } catch {
    return literal(text);
  }
}

function all(tokens: Token[], isInLink = false): Markup[] {
  return tokens.flatMap((token) => one(token as MarkedToken, isInLink));
}

function one(token: MarkedToken, isInLink: boolean): Markup[] {
  switch (token.type) {
    case "space":
      return [];
    case "paragraph":
      return block("p", all(token.tokens));
    case "heading":
      // The page's own headings take the first two levels.
      return block(`h${Math.min(token.depth + 2, 6)}`, all(token.tokens));
    case "blockquote":
      return block("blockquote", all(token.tokens));
    case "code":
      return block("pre", [token.text]);
    case "hr":
    case "br":
      return block(token.type);
    case "list": {
      const items = token.items.flatMap((item) =>
        block("li", all(item.tokens), { class: item.task ? "task" : undefined }),
      );
      return token.ordered ? block("ol", items, { start: token.start }) : block("ul", items);
    }
    case "checkbox":
      return [checkbox(token.checked ? "done" : "to do")];
    case "table":
      return table(token);
    case "strong":
    case "em":
    case "del":
      return [element(token.type, all(token.tokens, isInLink))];
    case "codespan":
      return [element("code", [token.text])];
    case "link":
      // An address that stands for itself is taken literally, entities and all.
      if (!token.raw.startsWith("[")) return link(token.href, [token.text], isInLink);
      return link(decode(token.href), all(token.tokens, true), isInLink);
    case "image": {
      const name = textOf(all(token.tokens, true));
      return link(decode(token.href), [name ? `[image: ${name}]` : "[image]"], isInLink);
    }
    case "escape":
      return [token.text];
    case "text":
      // The library's own `text` has some entities decoded and others not.
      return token.tokens ? [...all(token.tokens, isInLink), "\n"] : [decode(token.raw)];
    case "html":
      return token.block ? literal(token.raw) : [token.raw];
    default:
      return literal(token.raw);
  }
}

function literal(text: string): Markup[] {
  return block("p", [text.trimEnd()], { class: "literal" });
}

/** An entity can stand for a character that hides or reorders text. */
function decode(text: string): string {
  return visible(decodeHTMLStrict(text));
}

/** An address that may not be followed, such as a file's path, is shown as text. */
function link(address: string, label: Markup[], isInLink: boolean): Markup[] {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (url && PROTOCOLS.includes(url.protocol) && !isInLink) {
    const { href } = url;
    return [element("a", label, { href, title: href, target: "_blank", rel: "noreferrer" })];
  }
  const isNoUse = !address || address === textOf(label) || url?.protocol === "data:";
  return isNoUse ? label : [...label, element("span", [` (${address})`], { class: "muted" })];
}

function table({ header, rows }: Tokens.Table): Markup[] {
  const row = (tag: string, cells: Tokens.TableCell[]): Markup =>
    element(
      "tr",
      cells.flatMap((cell) =>
        block(tag, all(cell.tokens), { "data-align": cell.align ?? undefined }),
      ),
    );
  const body = rows.map((cells) => row("td", cells));
  const whole = element("table", [element("thead", [row("th", header)]), element("tbody", body)]);
  return block("div", [whole], { class: "wide" });
}
