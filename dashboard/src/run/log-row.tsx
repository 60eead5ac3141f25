import type { JSX } from "preact";
import { fields, parseJson, plain } from "../api/json.ts";
import { span, timeOfDay, took, visible } from "../model/format.ts";
import type { Row, RowKind } from "../model/log.ts";
import { Icon, type IconName } from "../ui/icon.tsx";

const ICONS: { [kind in RowKind]?: IconName } = {
  text: "text",
  tool: "tool",
  result: "result",
  step: "step",
  call: "bridge",
  warning: "alert",
  error: "cross",
  finish: "check",
  other: "dot",
};

const FOLDED_LINES = 4;
const FOLDED_LENGTH = 400;

interface Props {
  row: Row;
  late: boolean;
  picked: boolean;
  /** The present time. It is absent once the work that is still open can no longer finish. */
  now?: number;
  expanded: boolean;
  onToggle: () => void;
}

export function LogRow({ row, late, picked, now, expanded, onToggle }: Props): JSX.Element {
  const icon = ICONS[row.kind];
  const whole = (row.kind === "tool" ? readable(row.body, expanded) : row.body).trimEnd();
  const folded = row.kind === "text" || row.kind === "thinking" ? whole : fold(whole);
  const classes = ["row", row.kind, late && "late", picked && "picked"].filter(Boolean);
  return (
    <div class={classes.join(" ")}>
      <time title={`Event ${row.seq}`}>{timeOfDay(row.at)}</time>
      <span>{icon && <Icon name={icon} />}</span>
      <div class="content">
        {row.kind !== "result" && row.title && <strong>{visible(row.title)}</strong>}
        <span class="body">{visible(expanded ? whole : folded)}</span>
        {(expanded || folded !== whole) && (
          <button type="button" class="more" aria-expanded={expanded} onClick={onToggle}>
            {expanded ? "Show less" : "Show all"}
          </button>
        )}
      </div>
      <span class="aside">
        {late && <span class="tag">late</span>}
        <Duration row={row} now={now} />
      </span>
    </div>
  );
}

function Duration({ row, now }: { row: Row; now?: number }): JSX.Element | null {
  if (!row.span) return null;
  const { name, start, end } = row.span;
  if (row.kind === "result") return <span class="of">{visible(name)}</span>;
  if (end !== undefined) return <span>{took(end - start)}</span>;
  return <span class="open">{now ? `open ${span(now - start)}` : "never finished"}</span>;
}

function fold(text: string): string {
  const start = text.slice(0, FOLDED_LENGTH).split("\n", FOLDED_LINES).join("\n");
  return start === text ? text : `${start.toWellFormed()}…`;
}

/** If a tool has just one argument, such as a command or a path, only its value is shown. */
function readable(args: string, indented: boolean): string {
  const parsed = parseJson(args);
  if (parsed === undefined) return args;
  const values = Object.values(fields(parsed));
  if (values.length === 1 && typeof values[0] === "string") return values[0];
  return args === "{}" ? "" : plain(parsed, indented ? 2 : undefined);
}
