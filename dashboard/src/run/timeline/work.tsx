import type { JSX } from "preact";
import { span, took, visible } from "../../model/format.ts";
import type { Span } from "../../model/history.ts";
import { type Bar, failurePositions, pack, type Scale } from "../../model/timeline.ts";
import { Label, Lane, stretch } from "./lane.tsx";

interface Props {
  name: string;
  spans: Span[];
  scale: Scale;
  /** Whether what is still open will never finish. */
  isOver: boolean;
}

/** A lane with a bar for each span. There is no lane if there are no spans. */
export function Work({ name, spans, scale, isOver }: Props): JSX.Element | null {
  if (spans.length === 0) return null;
  const bars = pack(spans, scale);
  const hidesFailures = bars.some(({ count, failures }) => count > 1 && failures > 0);
  return (
    <Lane name={name} rows={Math.max(0, ...bars.map(({ row }) => row)) + 1}>
      {bars.map((bar, index) => {
        const label = { name: visible(bar.span.name), detail: describe(bar, scale, isOver) };
        return (
          <i
            key={index}
            class={bar.span.end === undefined && !isOver ? "bar open" : "bar"}
            data-state={bar.count === 1 || bar.failures === bar.count ? bar.span.state : undefined}
            style={{ ...stretch(bar.left, bar.right), "--row": bar.row }}
            title={`${label.name}, ${label.detail}`}
          >
            <Label {...label} />
          </i>
        );
      })}
      {hidesFailures &&
        failurePositions(spans, scale).map((x) => (
          <i key={`failure ${x}`} class="failure" style={{ left: `${x}%` }} />
        ))}
    </Lane>
  );
}

function describe(bar: Bar, scale: Scale, isOver: boolean): string {
  const { start, end, state } = bar.span;
  if (bar.count > 1) {
    const failures = bar.failures > 0 ? ` (${bar.failures.toLocaleString("en")} failed)` : "";
    return `and ${(bar.count - 1).toLocaleString("en")} more${failures}`;
  }
  if (end !== undefined) return `${state === "failed" ? "failed after " : ""}${took(end - start)}`;
  if (isOver) return "never finished";
  const age = span(scale.present - start);
  if (state === "busy" || state === "idle") return `for ${age}`;
  return `${state === "approval" || state === "pending" ? "waiting" : "open"} ${age}`;
}
