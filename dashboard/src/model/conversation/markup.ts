/** Text and elements as plain data, so that what is searched and what is drawn are the same. */
export type Markup = string | Element;

interface Element {
  tag: string;
  attributes: Record<string, string | number | boolean | undefined>;
  children: Markup[];
}

export function element(
  tag: string,
  children: Markup[] = [],
  attributes: Element["attributes"] = {},
): Markup {
  return { tag, attributes, children };
}

/** An element and a line feed. That is not drawn, but keeps the words of two blocks apart. */
export function block(...parts: Parameters<typeof element>): Markup[] {
  return [element(...parts), "\n"];
}

export function checkbox(state: "done" | "in progress" | "to do"): Markup {
  const checked = state === "done";
  return element("input", [], { type: "checkbox", checked, disabled: true, "aria-label": state });
}

/** The same as the `textContent` of what is drawn. */
export function textOf(markup: Markup[]): string {
  return markup.map((node) => (typeof node === "string" ? node : textOf(node.children))).join("");
}
