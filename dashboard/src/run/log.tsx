import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { count } from "../model/format.ts";
import type { Moment } from "../model/liveness.ts";
import { type Log, type Row, rank } from "../model/log.ts";
import { Icon } from "../ui/icon.tsx";
import { Empty } from "../ui/parts.tsx";
import { LogRow } from "./log-row.tsx";
import type { TailState } from "./use-run.ts";
import { useVirtualList } from "./use-virtual-list.ts";

/**
 * Asks the log to scroll to a time. It is an object so that asking twice for one time scrolls
 * twice.
 */
export interface Jump {
  at: number;
}

const STATES: { [state in TailState]: [label: string, tone: string] } = {
  loading: ["Loading", "idle"],
  live: ["Live", "good"],
  reconnecting: ["Reconnecting", "warn"],
  ended: ["Complete", "idle"],
  refused: ["Unavailable", "bad"],
};

interface Props {
  log: Log;
  state: TailState;
  moment: Moment;
  jump?: Jump;
}

export function LogView({ log, state, moment, jump }: Props): JSX.Element {
  const [search, setSearch] = useState("");
  const rows = useMemo(() => matching(log.rows, search), [log, log.size, search]);
  const [label, tone] = STATES[state];
  return (
    <section class="card log" aria-label="Log">
      <header>
        <h2>Log</h2>
        <span class="connection" data-tone={tone} role="status">
          {label}
        </span>
        <span class="muted total">
          {search ? `${count(rows.length, "line")} found` : count(log.size, "event")}
        </span>
        <input
          type="search"
          aria-label="Search the log"
          placeholder="Search"
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
      </header>
      {rows.length > 0 ? (
        <Rows key={search} rows={rows} moment={moment} jump={jump} />
      ) : (
        state !== "loading" && (
          <Empty icon="text" title={search ? "Nothing matches" : "No output yet"}>
            {!search && <p>What the agent sends will appear here.</p>}
          </Empty>
        )
      )}
    </section>
  );
}

function matching(rows: Row[], search: string): Row[] {
  if (!search) return rows;
  const pattern = new RegExp(search.replace(/[^\w\s]/g, "\\$&"), "i");
  return rows.filter((row) => pattern.test(row.title) || pattern.test(row.body));
}

function Rows({ rows, moment, jump }: { rows: Row[]; moment: Moment; jump?: Jump }): JSX.Element {
  const { run, now } = moment;
  const { scroller, list, following, follow, show } = useVirtualList(rows.length);
  const [expanded, setExpanded] = useState<ReadonlySet<Row>>(new Set());
  const [picked, setPicked] = useState<Row>();
  const handled = useRef(jump);

  useLayoutEffect(() => {
    if (!jump || jump === handled.current) return;
    const after = rank(rows.length, (i) => rows[i]?.at ?? 0, jump.at);
    const distance = (i: number): number => Math.abs((rows[i]?.at ?? Infinity) - jump.at);
    const index = distance(after - 1) < distance(after) ? after - 1 : after;
    setPicked(rows[index]);
    show(index);
  }, [jump]);

  function toggle(row: Row): void {
    follow(false);
    const next = new Set(expanded);
    if (!next.delete(row)) next.add(row);
    setExpanded(next);
  }

  const isLate = (row?: Row): boolean => run.status !== "running" && (row?.seq ?? -1) > run.lastSeq;
  const items = list.getVirtualItems();
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <section ref={scroller} class="scroller" tabIndex={0} aria-label="Events">
        <div style={{ height: `${list.getTotalSize()}px` }}>
          <div style={{ transform: `translateY(${items[0]?.start ?? 0}px)` }}>
            {items.map(({ index }) => {
              const row = rows[index] as Row;
              return (
                <div key={index} data-index={index} ref={list.measureElement}>
                  {isLate(row) && !isLate(rows[index - 1]) && (
                    <p class="divider">Late: sent after the run ended</p>
                  )}
                  <LogRow
                    row={row}
                    late={isLate(row)}
                    picked={row === picked}
                    now={run.bridge.state === "closed" ? undefined : now}
                    expanded={expanded.has(row)}
                    onToggle={() => toggle(row)}
                  />
                </div>
              );
            })}
          </div>
        </div>
      </section>
      {!following && (
        <button type="button" class="latest" onClick={() => follow(true)}>
          <Icon name="down" /> Latest
        </button>
      )}
    </>
  );
}
