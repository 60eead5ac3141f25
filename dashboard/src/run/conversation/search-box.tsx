import type { JSX } from "preact";
import { Icon } from "../../ui/icon.tsx";
import { useSearchInput } from "../../ui/use-search-input.ts";
import type { Searching } from "./use-search.ts";

export function SearchBox({ search }: { search: Searching }): JSX.Element {
  const { query, setQuery, pattern, step } = search;
  const input = useSearchInput();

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
