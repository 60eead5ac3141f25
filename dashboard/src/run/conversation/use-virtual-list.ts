import { observeElementRect, Virtualizer } from "@tanstack/virtual-core";
import type { RefObject } from "preact";
import { useCallback, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Row } from "../../model/conversation/items.ts";
import { Place } from "./place.ts";

const LINE_HEIGHT = 22;
const PADDING = 8;

export interface VirtualList {
  scroller: RefObject<HTMLElement | null>;
  /** The rows to draw, where the first of them starts, and the height of them all. */
  indexes: number[];
  start: number;
  height: number;
  measure: (element: HTMLElement | null) => void;
  /** Whether there are rows below the view, which it does not follow. */
  isBehind: boolean;
  follow: () => void;
  /** A row's element, if it is drawn. */
  element: (key?: string) => HTMLElement | undefined;
  /** Brings a row into view, or the part of it that is now drawn at `part`. */
  show: (key: string, part?: DOMRect) => void;
  /** Keeps a row where it is through the next change. One above the view goes to `otherwiseAt`. */
  keepInPlace: (key: string, otherwiseAt?: number) => void;
}

/** Keeps only the rows that are on screen in the page, and follows new ones until told not to. */
export function useVirtualList(rows: Row[]): VirtualList {
  const scroller = useRef<HTMLElement>(null);
  const [, setVersion] = useState(0);
  const redraw = (): void => setVersion((version) => version + 1);
  const options = {
    count: rows.length,
    getItemKey: useCallback((index: number) => rows[index]?.key ?? "", [rows]),
    estimateSize: (index: number) => LINE_HEIGHT * (rows[index]?.lines ?? 1),
    overscan: 6,
    paddingStart: PADDING,
    paddingEnd: PADDING,
    getScrollElement: () => scroller.current,
    observeElementRect,
    // The library only measures. `Place` reads and sets the scroll position.
    observeElementOffset: () => {},
    scrollToFn: () => {},
    onChange: redraw,
  };
  const [list] = useState(() => new Virtualizer<HTMLElement, HTMLElement>(options));
  const [place] = useState(() => new Place());
  list.shouldAdjustScrollPositionOnItemSizeChange = () => false;

  if (scroller.current) place.noticeScrolling(scroller.current, list);
  list.setOptions(options);
  const offset = place.offset(rows, list);
  list.scrollOffset = offset;
  const drawn = list.getVirtualItems();
  const total = list.getTotalSize();
  const bottom = offset + (list.scrollRect?.height ?? 0);
  const hadFocus = scroller.current?.contains(document.activeElement);

  function follow(): void {
    place.anchor = undefined;
    scroller.current?.focus({ preventScroll: true });
    redraw();
  }

  useLayoutEffect(() => {
    scroller.current?.addEventListener("scroll", redraw, { passive: true });
    // The browser would glide to where the end was before the rows on the way were measured.
    scroller.current?.addEventListener("keydown", (event) => {
      if (event.key === "End") follow();
      else if (event.key === "Home") scroller.current?.scrollTo({ top: 0 });
      else return;
      event.preventDefault();
    });
    return list._didMount();
  }, [list]);

  useLayoutEffect(() => {
    list._willUpdate();
    if (!scroller.current) return;
    place.scroll(scroller.current, offset);
    const hasFocus = scroller.current.contains(document.activeElement);
    if (hadFocus && !hasFocus) scroller.current.focus({ preventScroll: true });
  });

  const element = (key = ""): HTMLElement | undefined =>
    scroller.current?.querySelector<HTMLElement>(`[data-key="${key}"]`) ?? undefined;
  const view = (): DOMRect => scroller.current?.getBoundingClientRect() ?? new DOMRect();
  const topOf = (key: string): number | undefined => {
    const box = element(key)?.getBoundingClientRect();
    return box && box.top - view().top;
  };

  function show(key: string, part?: DOMRect): void {
    const { top, height } = view();
    const rowTop = topOf(key) ?? 0;
    const partTop = part ? part.top - top : rowTop;
    const isInView = part && partTop >= LINE_HEIGHT && partTop <= height - 3 * LINE_HEIGHT;
    place.hold(key, isInView ? rowTop : Math.round(height / 3 - (partTop - rowTop)));
    redraw();
  }

  function keepInPlace(key: string, otherwiseAt?: number): void {
    const top = topOf(key) ?? -Infinity;
    const isKept = otherwiseAt === undefined || top > -LINE_HEIGHT;
    place.hold(key, isKept ? top : Math.round(otherwiseAt - view().top), true);
  }

  return {
    scroller,
    indexes: drawn.map(({ index }) => index),
    start: drawn[0]?.start ?? PADDING,
    height: Math.max(total, bottom),
    measure: list.measureElement,
    isBehind: place.anchor !== undefined && total - bottom > PADDING,
    follow,
    element,
    show,
    keepInPlace,
  };
}
