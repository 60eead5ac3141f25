import type { Virtualizer } from "@tanstack/virtual-core";

type List = Virtualizer<HTMLElement, HTMLElement>;

const NEAR_THE_END = 8;

/**
 * Where the reader is: at the end, or at a row. The scroll position is worked out from that, so the
 * view stays put whatever is added, folded or measured above it.
 */
export class Place {
  /** The row, and how far its top is below the top of the view. Absent while the view follows. */
  anchor?: { key: string; top: number; index: number };
  /** After a fold, there may be empty room below the last row, or the view would have to move. */
  allowsRoomBelow = false;
  /** The scroll position as last seen or set. Any other is the reader's doing. */
  #scrollTop = 0;

  hold(key: string, top: number, allowsRoomBelow = false): void {
    this.anchor = { key, top, index: this.anchor?.index ?? 0 };
    this.allowsRoomBelow = allowsRoomBelow;
  }

  /** Call it while the list still has the rows that are drawn. */
  noticeScrolling(scroller: HTMLElement, list: List): void {
    const { scrollTop, scrollHeight, clientHeight } = scroller;
    const moved = scrollTop - this.#scrollTop;
    this.#scrollTop = scrollTop;
    if (moved === 0) return;
    // A view that grows taller also scrolls up, but it is still at the end.
    const isAtEnd = scrollHeight - scrollTop - clientHeight <= (moved > 0 ? NEAR_THE_END : 1);
    if (isAtEnd && (moved > 0 || !this.anchor)) {
      this.anchor = undefined;
      return;
    }
    const row = list.getVirtualItemForOffset(scrollTop);
    if (row) this.anchor = { key: String(row.key), top: row.start - scrollTop, index: row.index };
  }

  /** The scroll position that this place now has. */
  offset(rows: readonly { key: string }[], list: List): number {
    const end = Math.max(list.getTotalSize() - (list.scrollRect?.height ?? 0), 0);
    const { anchor } = this;
    if (!anchor) return end;
    if (rows[anchor.index]?.key !== anchor.key) {
      const index = rows.findIndex(({ key }) => key === anchor.key);
      anchor.index = index >= 0 ? index : Math.min(anchor.index, rows.length - 1);
      anchor.key = rows[anchor.index]?.key ?? "";
    }
    const offset = Math.max((list.measurementsCache[anchor.index]?.start ?? 0) - anchor.top, 0);
    return this.allowsRoomBelow ? offset : Math.min(offset, end);
  }

  scroll(scroller: HTMLElement, offset: number): void {
    if (Math.abs(scroller.scrollTop - offset) >= 1) scroller.scrollTop = offset;
    this.#scrollTop = scroller.scrollTop;
  }
}
