import { useLayoutEffect, useRef } from "preact/hooks";
import type { Hit } from "../../model/conversation/search.ts";
import type { Searching } from "./use-search.ts";
import type { VirtualList } from "./use-virtual-list.ts";

/** Marks the hits in the rows that are drawn, and scrolls to the present one when it changes. */
export function useHighlights(list: VirtualList, { pattern, current }: Searching): void {
  const shown = useRef<Hit>(undefined);

  useLayoutEffect(() => {
    const scroller = list.scroller.current;
    if (!pattern || !scroller) return;
    const all = new Highlight();
    let present: Range | undefined;
    for (const row of scroller.querySelectorAll<HTMLElement>("[data-key]")) {
      const ranges = rangesIn(row.querySelector(".text") as Element, pattern);
      for (const range of ranges) all.add(range);
      if (current && row.dataset.key === current.key) present = ranges[current.nth];
    }
    CSS.highlights.set("hit", all);
    if (present) CSS.highlights.set("present-hit", new Highlight(present));

    if (current && current !== shown.current) {
      // A row that is not drawn has to be brought near first. This runs again once it is.
      if (present) scrollSideways(present);
      if (list.element(current.key)) shown.current = current;
      list.show(current.key, present?.getClientRects()[0]);
    }
    return () => {
      CSS.highlights.delete("hit");
      CSS.highlights.delete("present-hit");
    };
  });
}

/** A match may span several text nodes, as when a part of it is emphasised. */
function rangesIn(root: Element, pattern: RegExp): Range[] {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  let node = walker.nextNode() as Text;
  let passed = 0;
  const seek = (offset: number): void => {
    while (passed + node.length <= offset) {
      passed += node.length;
      node = walker.nextNode() as Text;
    }
  };
  return Array.from(root.textContent.matchAll(pattern), ({ index, 0: match }) => {
    const range = new Range();
    seek(index);
    range.setStart(node, index - passed);
    seek(index + match.length - 1);
    range.setEnd(node, index + match.length - passed);
    return range;
  });
}

function scrollSideways(range: Range): void {
  const wide = range.startContainer.parentElement?.closest(".wide");
  if (!wide) return;
  const box = wide.getBoundingClientRect();
  wide.scrollLeft += range.getBoundingClientRect().left - box.left - box.width / 3;
}
