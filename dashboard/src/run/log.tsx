import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Client } from "../api/client.ts";
import type { Item, Row } from "../model/conversation/items.ts";
import { rowsOf } from "../model/conversation/layout.ts";
import { flatten, foldsAround, rowOfEvent } from "../model/conversation/rows.ts";
import { count } from "../model/format.ts";
import type { Moment } from "../model/liveness.ts";
import type { Log } from "../model/log.ts";
import { Icon } from "../ui/icon.tsx";
import { RowView } from "./conversation/row.tsx";
import { SearchBox } from "./conversation/search-box.tsx";
import { useHighlights } from "./conversation/use-highlights.ts";
import { useOpening } from "./conversation/use-opening.ts";
import { useSearch } from "./conversation/use-search.ts";
import { useVirtualList } from "./conversation/use-virtual-list.ts";
import type { TailState } from "./use-run.ts";

const STATES: { [state in TailState]: [label: string, tone: string] } = {
  loading: ["Loading", "idle"],
  live: ["Live", "good"],
  reconnecting: ["Reconnecting", "warn"],
  ended: ["Complete", "idle"],
  refused: ["Unavailable", "bad"],
};

interface Props {
  client: Client;
  runId: string;
  log: Log;
  state: TailState;
  moment: Moment;
  /** The event to scroll to. Each new object scrolls, even to the same event. */
  jump?: { seq: number };
  footer?: ComponentChildren;
}

export function LogView({ client, runId, log, state, moment, jump, footer }: Props): JSX.Element {
  const opening = useOpening(client, runId);
  const items = useMemo(() => [...opening, ...log.items], [opening, log, log.size]);
  const [folds, setFolds] = useState(0);
  const rows = useMemo(() => flatten(items, "shown"), [items, folds]);
  const list = useVirtualList(rows);
  const [picked, setPicked] = useState<Item>();

  function setOpen(changed: Item[], isOpen: boolean): void {
    for (const item of changed) item.isOpen = isOpen;
    if (changed.length > 0) setFolds((version) => version + 1);
  }

  const search = useSearch(items, setOpen);
  useHighlights(list, search);

  useLayoutEffect(() => {
    const row = jump && rowOfEvent(items, jump.seq);
    if (!row) return;
    setOpen(foldsAround(row), true);
    setPicked(row.item);
    list.show(row.key);
    list.scroller.current?.scrollIntoView({ block: "nearest" });
  }, [jump]);

  // The buttons at the foot of an item come and go, so the focus moves to the one at its head.
  const toFocus = useRef<string>(undefined);
  useLayoutEffect(() => {
    if (!toFocus.current) return;
    list
      .element(toFocus.current)
      ?.querySelector<HTMLElement>(".fold")
      ?.focus({ preventScroll: true });
    toFocus.current = undefined;
  });

  function toggle(row: Row, button: HTMLElement): void {
    const { item } = row;
    const head = rowsOf(item)[0] as Row;
    if (item.isOpen) list.keepInPlace(head.key, button.getBoundingClientRect().top);
    else list.keepInPlace(row.key);
    toFocus.current = head.key;
    setOpen([item], !item.isOpen);
  }

  const [label, tone] = STATES[state];
  const now = moment.run.bridge.state === "closed" ? undefined : moment.now;
  return (
    <div class="log">
      <header>
        <span class="connection" data-tone={tone} role="status">
          {label}
        </span>
        <span class="muted total">{count(log.size, "event")}</span>
        <SearchBox search={search} />
      </header>
      <div class="reading">
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
        <section ref={list.scroller} class="scroller" tabIndex={0} aria-label="Events">
          <div style={{ height: `${list.height}px` }}>
            <div style={{ transform: `translateY(${list.start}px)` }}>
              {list.indexes.map((index) => {
                const row = rows[index] as Row;
                return (
                  <div key={row.key} data-key={row.key} data-index={index} ref={list.measure}>
                    {row.item.isLate && !row.item.parent && !isLate(rows[index - 1]) && (
                      <p class="divider">Late: sent after the run ended</p>
                    )}
                    <RowView row={row} now={now} isPicked={row.item === picked} onToggle={toggle} />
                  </div>
                );
              })}
              {log.items.length === 0 && state !== "loading" && (
                <p class="no-output">
                  {state === "refused" ? "The events cannot be read." : "No output yet"}
                </p>
              )}
            </div>
          </div>
        </section>
        {list.isBehind && (
          <button type="button" class="latest" onClick={list.follow}>
            <Icon name="down" /> Latest
          </button>
        )}
      </div>
      {footer}
    </div>
  );
}

function isLate(row?: Row): boolean {
  let item = row?.item;
  while (item?.parent) item = item.parent;
  return item?.isLate === true;
}
