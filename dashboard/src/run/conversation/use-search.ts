import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Item } from "../../model/conversation/items.ts";
import { flatten, foldsAround } from "../../model/conversation/rows.ts";
import { type Hit, type Hits, patternOf, Search } from "../../model/conversation/search.ts";

/** How long a search may hold up the page before it lets it draw. */
const SLICE = 20;

export interface Searching {
  query: string;
  setQuery: (query: string) => void;
  pattern?: RegExp;
  /** It is absent until the whole conversation has been read. */
  hits?: Hits;
  /** The hit that the reader is at. It is a new object at each step, even to the same hit. */
  current?: Hit;
  step: (by: 1 | -1) => void;
}

interface Found {
  search: Search;
  items: Item[];
  hits: Hits;
}

/** Searches all of the conversation, folded or not, and unfolds what is around the present hit. */
export function useSearch(
  items: Item[],
  setOpen: (items: Item[], isOpen: boolean) => void,
): Searching {
  const [query, setQuery] = useState("");
  const search = useMemo(() => {
    const pattern = patternOf(query);
    return pattern && new Search(pattern);
  }, [query]);
  const hits = useHits(search, items);
  const [chosen, choose] = useState<{ search?: Search; hit?: Hit }>({});
  const current = chosen.search === search ? chosen.hit : undefined;

  // What was unfolded only to show a hit is folded again on the way to the next.
  const unfolded = useRef<Item[]>([]);
  if (!search) unfolded.current = [];

  function goTo(index: number): void {
    const hit = hits?.at(index);
    if (!hit) return;
    setOpen(unfolded.current, false);
    unfolded.current = foldsAround(hit.row);
    setOpen(unfolded.current, true);
    choose({ search, hit });
  }

  // The first hit is chosen before "1 of 5" is painted, or an Enter just then would not step on.
  useLayoutEffect(() => {
    if (!current) goTo(0);
  }, [hits]);

  function step(by: 1 | -1): void {
    const index = hits && current ? hits.indexOf(current) : -1;
    goTo(index < 0 ? 0 : index + by);
  }

  return { query, setQuery, pattern: search?.pattern, hits, current, step };
}

function useHits(search: Search | undefined, items: Item[]): Hits | undefined {
  const [found, setFound] = useState<Found>();
  const isCurrent = found?.search === search;
  // A scan is finished before newer items start another, or a busy run would never let one end.
  const wanted = useRef(items);
  if (!search || (isCurrent && found?.items === wanted.current)) wanted.current = items;
  const scanned = wanted.current;

  useEffect(() => {
    if (!search) return;
    const scan = search.scan(flatten(scanned, "all"));
    let timer: number | undefined;
    const work = (): void => {
      const until = performance.now() + SLICE;
      let step = scan.next();
      while (!step.done && performance.now() < until) step = scan.next();
      if (step.done) setFound({ search, items: scanned, hits: step.value });
      else timer = setTimeout(work);
    };
    work();
    return () => clearTimeout(timer);
  }, [search, scanned]);

  return isCurrent ? found?.hits : undefined;
}
