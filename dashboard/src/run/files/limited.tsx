import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { count } from "../../model/format.ts";

interface Props<T> {
  items: T[];
  noun: string;
  /** How many are shown at first. It is `step` by default. */
  first?: number;
  /** How many more each press shows. */
  step: number;
  class: string;
  /** Gives an item's `li`. */
  children: (item: T, index: number) => JSX.Element;
}

/** A list that shows its first items, and more on request, so that the page stays small. */
export function Limited<T>(props: Props<T>): JSX.Element {
  const { items, noun, step, first = step } = props;
  const [presses, setPresses] = useState(0);
  const list = useRef<HTMLOListElement>(null);
  const shown = first + presses * step;
  const hidden = items.length - shown;

  // The button moves away or goes, so the focus passes to the first item that it brought.
  useLayoutEffect(() => {
    const item = presses > 0 && list.current?.children[shown - step];
    if (!(item instanceof HTMLElement)) return;
    item.tabIndex = -1;
    item.focus();
  }, [presses]);

  return (
    <>
      <ol ref={list} class={props.class}>
        {items.slice(0, shown).map(props.children)}
      </ol>
      {hidden > 0 && (
        <p class="left-out">
          <button type="button" onClick={() => setPresses(presses + 1)}>
            Show {count(Math.min(step, hidden), `more ${noun}`)}
          </button>
          {hidden > step && `${count(hidden, noun)} not shown`}
        </p>
      )}
    </>
  );
}
