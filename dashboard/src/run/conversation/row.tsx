import { type ComponentChild, h, type JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { Item, Row } from "../../model/conversation/items.ts";
import { rowsOf } from "../../model/conversation/layout.ts";
import type { Markup } from "../../model/conversation/markup.ts";
import { markupOf, titleOf } from "../../model/conversation/row-markup.ts";
import { isFoldable } from "../../model/conversation/rows.ts";
import { hasFailed, isTimed } from "../../model/conversation/status.ts";
import { span, timeOfDay, took } from "../../model/format.ts";
import { Icon, type IconName } from "../../ui/icon.tsx";

const ICONS: { [kind in Item["kind"]]?: IconName } = {
  answer: "text",
  reasoning: "idea",
  message: "person",
  nudge: "bolt",
  instructions: "file",
  tool: "tool",
  subagent: "branch",
  step: "step",
  plan: "step",
  call: "bridge",
  warning: "alert",
  error: "cross",
  finish: "check",
  note: "dot",
  other: "dot",
};

interface Props {
  row: Row;
  /** The present time. It is absent once the work that is still open can no longer finish. */
  now?: number;
  isPicked: boolean;
  onToggle: (row: Row, button: HTMLElement) => void;
}

export function RowView({ row, now, isPicked, onToggle }: Props): JSX.Element {
  const { item } = row;
  const rows = rowsOf(item);
  const text = useMemo(() => markupOf(row).map(draw), [row]);
  const isFirst = row === rows[0];
  const isClipped = !item.isOpen && row.preview !== undefined;
  const isLast = row === (item.isOpen ? rows.at(-1) : rows.findLast((own) => own.preview !== 0));
  const canFold = isFoldable(item);
  const icon = hasFailed(item) ? "cross" : ICONS[item.kind];
  const toggle = (event: MouseEvent): void => onToggle(row, event.currentTarget as HTMLElement);
  const flags = {
    first: isFirst,
    last: isLast,
    failed: hasFailed(item),
    late: item.isLate,
    picked: isPicked,
    continues: row.continues,
    continued: row.isContinued && !isClipped,
  };
  const classes = Object.entries(flags).flatMap(([name, isSet]) => (isSet ? [name] : []));

  return (
    <div
      class={["row", ...classes].join(" ")}
      data-kind={item.kind}
      data-part={row.part}
      style={{ "--depth": item.depth, "--preview": row.preview }}
    >
      <time title={item.seq === undefined ? undefined : `Event ${item.seq}`}>
        {isFirst && item.at !== undefined && timeOfDay(item.at)}
      </time>
      <span class="rails">{isFirst && icon && <Icon name={icon} />}</span>
      <div class="content">
        <div class={isClipped ? "text clipped" : "text"} data-style={row.style}>
          {text}
        </div>
        {(isClipped ||
          (isLast && !isFirst && canFold && item.isOpen && row.style !== "markdown")) && (
          <button type="button" class="more" onClick={toggle}>
            {isClipped ? "Show all" : "Show less"}
          </button>
        )}
      </div>
      {isFirst && (
        <span class="aside">
          {item.isLate && (
            <span class="badge" data-tone="late">
              late
            </span>
          )}
          <Duration item={item} now={now} />
          {canFold && (
            <button
              type="button"
              class="fold"
              aria-label={`All of ${titleOf(row) || "this output"}`}
              aria-expanded={item.isOpen === true}
              onClick={toggle}
            >
              <Icon name="unfold" />
            </button>
          )}
        </span>
      )}
    </div>
  );
}

function draw(node: Markup): ComponentChild {
  return typeof node === "string" ? node : h(node.tag, node.attributes, node.children.map(draw));
}

function Duration({ item, now }: { item: Item; now?: number }): JSX.Element | null {
  const { at, end, parent } = item;
  if (at === undefined || !isTimed(item)) return null;
  if (end !== undefined) return <span class="took">{took(Math.max(Math.round(end - at), 0))}</span>;
  // A subagent's end is also the end of all that it left open.
  const isOver = now === undefined || (parent?.kind === "subagent" && parent.end !== undefined);
  return <span class="took open">{isOver ? "never finished" : `open ${span(now - at)}`}</span>;
}
