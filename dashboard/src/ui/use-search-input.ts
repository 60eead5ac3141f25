import type { RefObject } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

/** The ref for a page's search box. Pressing `/` goes there, unless the key is being typed. */
export function useSearchInput(): RefObject<HTMLInputElement | null> {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    const focusOnSlash = (event: KeyboardEvent): void => {
      const isTaken = (event.target as Element).closest("input, textarea, select, dialog");
      if (event.key !== "/" || event.ctrlKey || event.metaKey || isTaken) return;
      if (input.current?.closest("[inert]")) return;
      event.preventDefault();
      input.current?.focus();
      input.current?.select();
    };
    document.addEventListener("keydown", focusOnSlash);
    return () => document.removeEventListener("keydown", focusOnSlash);
  }, []);
  return input;
}
