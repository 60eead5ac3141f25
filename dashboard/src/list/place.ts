// Keeps the reader's place in the list: through its refreshes, and through a visit to a run.
import { useLayoutEffect, useRef } from "preact/hooks";
import { remember } from "../browser/storage.ts";

interface Place {
  href: string;
  scrollY: number;
  /** Selectors for what had the focus, the best first. A row may have left its table since. */
  focus: string[];
  /** Where that was in the window. */
  top: number;
}

// The browser would restore the position before the rows are there.
history.scrollRestoration = "manual";

let last: Place | undefined;

function selectors(element: Element | undefined): string[] {
  if (element?.matches("input")) return [".find input"];
  const href = element?.getAttribute("href");
  if (!element || !href) return [];
  const row = element.closest<HTMLElement>("[data-run]");
  const link = `${row ? `[data-run="${row.dataset.run}"] ` : ""}a[href="${CSS.escape(href)}"]`;
  return [`${element.closest(".needs") ? ".needs" : ".results"} ${link}`, `main ${link}`];
}

function find(focus: string[]): HTMLElement | undefined {
  return focus.flatMap((selector) => document.querySelector<HTMLElement>(selector) ?? [])[0];
}

/** A link moves within its row when the verdict arrives, so the row is measured. */
function topOf(element: Element): number {
  return (element.closest("tr") ?? element).getBoundingClientRect().top;
}

function restore(place: Place): void {
  const element = find(place.focus);
  scrollTo(0, place.scrollY);
  // Runs may have come or gone above it, so the row counts for more than the scroll position.
  if (element && place.top >= 0 && place.top < innerHeight) {
    if (place.scrollY > 0) scrollBy(0, topOf(element) - place.top);
    element.scrollIntoView({ block: "nearest" });
  }
  if (document.activeElement?.matches("body, main")) element?.focus({ preventScroll: true });
}

/** `isLoaded` says whether the rows are in the page. */
export function usePlace(href: string, isLoaded: boolean): void {
  const toRestore = useRef(last?.href === href ? last : undefined);
  const focused = useRef<{ element?: Element; selectors: string[] }>({ selectors: [] });

  const save = (): void => {
    if (toRestore.current) return;
    const top = focused.current.element ? topOf(focused.current.element) : 0;
    last = { href, scrollY, focus: focused.current.selectors, top };
  };

  useLayoutEffect(() => {
    remember("tab", "list", href);
    const stop = new AbortController();
    const note = ({ target }: Event): void => {
      const element = (target as Element).closest("main :is(a, input)") ?? undefined;
      focused.current = { element, selectors: selectors(element) };
      save();
    };
    // Safari does not focus a link that is clicked.
    addEventListener("pointerdown", note, stop);
    addEventListener("focusin", note, stop);
    addEventListener("scroll", save, stop);
    return () => stop.abort();
  }, [href]);

  useLayoutEffect(() => {
    const place = toRestore.current;
    if (place && isLoaded) {
      toRestore.current = undefined;
      if (place.href === href) restore(place);
    }
    // An element loses the focus when it is removed, and also when it is moved.
    if (focused.current.element && document.activeElement === document.body) {
      const heir = find(focused.current.selectors) ?? find([".results"]);
      heir?.focus({ preventScroll: true });
    }
    save();
  });
}
