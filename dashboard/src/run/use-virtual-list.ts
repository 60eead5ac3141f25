import {
  elementScroll,
  observeElementOffset,
  observeElementRect,
  Virtualizer,
} from "@tanstack/virtual-core";
import type { RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

const NEAR_THE_END = 8;
const estimateSize = (): number => 28;

interface VirtualList {
  scroller: RefObject<HTMLElement | null>;
  list: Virtualizer<HTMLElement, HTMLElement>;
  /** Whether the view stays at the end as rows come. Scrolling up stops that. */
  following: boolean;
  follow: (following: boolean) => void;
  show: (index: number) => void;
}

/** Keeps only the rows that are on screen in the page. */
export function useVirtualList(count: number): VirtualList {
  const scroller = useRef<HTMLElement>(null);
  const following = useRef(true);
  const placedAtHeight = useRef(0);
  const [, setVersion] = useState(0);
  const redraw = (): void => setVersion((version) => version + 1);
  const options = {
    count,
    estimateSize,
    overscan: 12,
    paddingStart: 8,
    paddingEnd: 8,
    getScrollElement: () => scroller.current,
    observeElementRect,
    observeElementOffset,
    scrollToFn: elementScroll,
    onChange: redraw,
  };
  const [list] = useState(() => new Virtualizer<HTMLElement, HTMLElement>(options));
  list.setOptions(options);

  function follow(on: boolean): void {
    following.current = on;
    placedAtHeight.current = 0;
    redraw();
  }

  // The last known scroll position. If the view is above it, the reader has scrolled up.
  const placed = useRef(0);
  function noticeScrolling(element: HTMLElement): void {
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight <= NEAR_THE_END;
    const [up, down] = [element.scrollTop < placed.current, element.scrollTop > placed.current];
    if (following.current ? up && !atEnd : down && atEnd) follow(!following.current);
    placed.current = element.scrollTop;
  }

  useLayoutEffect(() => {
    const element = scroller.current;
    element?.addEventListener("scroll", () => noticeScrolling(element), { passive: true });
    return list._didMount();
  }, [list]);

  useLayoutEffect(() => {
    list._willUpdate();
    const element = scroller.current;
    // Jump to the end only when the content has grown. Scrolling also causes a redraw, and a reader
    // who has just begun to scroll up must not be pulled back.
    if (!element || !following.current || element.scrollHeight === placedAtHeight.current) return;
    element.scrollTop = placedAtHeight.current = element.scrollHeight;
    placed.current = element.scrollTop;
  });

  function show(index: number): void {
    follow(false);
    list.scrollToIndex(index, { align: "center" });
    scroller.current?.scrollIntoView({ block: "nearest" });
  }

  return { scroller, list, following: following.current, follow, show };
}
