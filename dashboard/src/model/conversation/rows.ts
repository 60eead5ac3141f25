// Puts the rows of a tree of items in one list.

import type { Item, Row } from "./items.ts";
import { rowsOf } from "./layout.ts";

/** The rows in reading order: all of them, or only those that no fold hides. */
export function flatten(items: readonly Item[], which: "all" | "shown", rows: Row[] = []): Row[] {
  for (const item of items) {
    const isOpen = which === "all" || item.isOpen;
    let children =
      "children" in item && (isOpen || item.kind === "tool") ? item.children : undefined;
    for (const row of rowsOf(item)) {
      if (children && row.part === "result") {
        flatten(children, which, rows);
        children = undefined;
      }
      if (isOpen || row.preview !== 0) rows.push(row);
    }
    if (children) flatten(children, which, rows);
  }
  return rows;
}

export function isFoldable(item: Item): boolean {
  return item.kind === "subagent" || rowsOf(item).some((row) => row.preview !== undefined);
}

/** The folded items that hide some or all of a row. */
export function foldsAround(row: Row): Item[] {
  const folds = row.preview === undefined ? [] : [row.item];
  for (let item = row.item.parent; item; item = item.parent) {
    if (item.kind === "subagent") folds.push(item);
  }
  return folds.filter((item) => !item.isOpen);
}

/** The first row of the last item that had begun by this event. */
export function rowOfEvent(items: readonly Item[], seq: number): Row | undefined {
  const rows = flatten(items, "all");
  let best: Row | undefined;
  for (const row of rows) {
    const began = row.item.seq ?? Infinity;
    if (began <= seq && began > (best?.item.seq ?? -1)) best = row;
  }
  return best ?? rows[0];
}
