import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { Icon } from "../../ui/icon.tsx";
import type { Searching } from "./use-search.ts";

export function SearchBox({ search }: { search: Searching }): JSX.Element {
  const { query, setQuery, pattern, step } = search;
  const input = useRef<HTMLInputElement>(null);

  useEffect(() => {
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

  function onKeyDown(event: KeyboardEvent): void {
    if (event.isComposing) return;
    if (event.key === "Enter" && event.target === input.current) step(event.shiftKey ? -1 : 1);
    if (event.key !== "Escape") return;
    setQuery("");
    input.current?.focus();
  }

  return (
    <search class="find" onKeyDown={onKeyDown}>
      <span class="muted position" aria-live="polite">
        {pattern && position(search)}
      </span>
      {pattern && (
        <>
          <button type="button" class="ghost up" aria-label="Previous hit" onClick={() => step(-1)}>
            <Icon name="down" />
          </button>
          <button type="button" class="ghost" aria-label="Next hit" onClick={() => step(1)}>
            <Icon name="down" />
          </button>
        </>
      )}
      <input
        ref={input}
        type="search"
        aria-label="Search the conversation"
        aria-keyshortcuts="/"
        placeholder="Search"
        enterkeyhint="search"
        maxLength={1000}
        value={query}
        onInput={(event) => setQuery(event.currentTarget.value)}
      />
    </search>
  );
}

function position({ hits, current }: Searching): string {
  if (!hits) return "Searching…";
  if (hits.total === 0) return "No hits";
  const number = current ? hits.indexOf(current) + 1 : 1;
  return `${number ? number.toLocaleString("en") : "–"} of ${hits.total.toLocaleString("en")}`;
}
