import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import {
  count,
  DAY,
  dayAndHour,
  HOUR,
  MINUTE,
  span,
  timeOfDay,
  took,
  visible,
} from "../model/format.ts";
import { type Moment, sentence } from "../model/liveness.ts";
import type { Log, Span } from "../model/log.ts";
import {
  type Bar,
  FULL_WIDTH,
  future,
  histogram,
  pack,
  presentOf,
  Scale,
} from "../model/timeline.ts";
import { Heartbeat, Label, stretch, Watchdog } from "./timeline-vitals.tsx";

const WINDOWS = [HOUR, 10 * MINUTE, MINUTE];
/** The position of "now", in percent. It leaves room for a few words on its right. */
const NOW = { wide: 78, narrow: 64 };
const narrow = matchMedia("(width < 760px)");

interface Props {
  moment: Moment;
  log: Log;
  /** Called with the time that was clicked. */
  onPick: (at: number) => void;
}

export function Timeline({ moment, log, onPick }: Props): JSX.Element {
  const { run } = moment;
  const [shown, setShown] = useState(Infinity);
  const present = presentOf(run, log, moment.now);
  const settled = run.bridge.state === "closed";
  const next = future(moment);
  const horizon = next.closesAt ?? next.failsAt ?? next.warnsAt;
  const edge = settled ? FULL_WIDTH : NOW[narrow.matches ? "narrow" : "wide"];
  const scale = new Scale(Math.max(run.startedAt, present - shown), present, horizon, edge);
  const tickLabel = present - scale.from > DAY ? dayAndHour : timeOfDay;
  const clearance = narrow.matches ? 13 : 5;
  const windows = WINDOWS.filter((length) => length < present - run.startedAt);
  const ticks = scale.ticks().map((at) => ({ at, x: scale.x(at) }));

  function pick(event: MouseEvent): void {
    const box = (event.currentTarget as Element).querySelector(".sky")?.getBoundingClientRect();
    if (box) onPick(scale.timeAt(((event.clientX - box.left) / box.width) * 100));
  }

  return (
    <>
      {windows.length > 0 && (
        <div class="tabs windows">
          {[Infinity, ...windows].map((length) => (
            <button
              key={length}
              type="button"
              aria-pressed={length === shown}
              onClick={() => setShown(length)}
            >
              {length === Infinity ? "Whole run" : `Last ${span(length)}`}
            </button>
          ))}
        </div>
      )}
      {/* biome-ignore lint/a11y/useKeyWithClickEvents: a short cut; the log scrolls by keyboard */}
      <div class="timeline" role="img" aria-label={`Timeline. ${sentence(moment)}`} onClick={pick}>
        <div class="sky">
          {ticks.map(({ at, x }) => (
            <i key={at} class="tick" style={{ left: `${x}%` }}>
              {x > clearance / 2 && x < edge - clearance && <span>{tickLabel(at)}</span>}
            </i>
          ))}
          {!settled && (
            <i class="future" style={stretch(scale.edge, 100)}>
              <span>now</span>
            </i>
          )}
          {run.finishedAt !== undefined && run.finishedAt >= scale.from && (
            <i class="end" style={{ left: `${scale.x(run.finishedAt)}%` }}>
              <span>ended</span>
            </i>
          )}
        </div>
        <Lane name="Events">
          {histogram(log.activity, scale, run.finishedAt ? run.lastSeq : Infinity).map((bucket) => (
            <i
              key={bucket.at}
              class={bucket.late ? "events late" : "events"}
              style={{ ...stretch(bucket.left, bucket.right), height: `${bucket.height * 100}%` }}
              title={`${count(bucket.count, bucket.late ? "late event" : "event")} at ${timeOfDay(bucket.at)}`}
            />
          ))}
        </Lane>
        {log.steps.length > 0 && (
          <Work name="Steps" spans={log.steps} scale={scale} over={settled} />
        )}
        <Work name="Tools" spans={log.tools} scale={scale} over={settled} />
        <Work name="Bridge calls" spans={log.calls} scale={scale} over={settled} />
        <Lane name="Heartbeat">
          <Heartbeat moment={moment} log={log} scale={scale} />
        </Lane>
        <Lane name="Watchdog">
          <Watchdog moment={moment} log={log} scale={scale} next={next} />
        </Lane>
      </div>
    </>
  );
}

function Lane(props: { name: string; rows?: number; children: ComponentChildren }): JSX.Element {
  return (
    <div class="lane" data-lane={props.name} style={{ "--rows": props.rows ?? 1 }}>
      <span>{props.name}</span>
      <div class="track">{props.children}</div>
    </div>
  );
}

interface WorkProps {
  name: string;
  spans: Span[];
  scale: Scale;
  /** Whether what is still open will never finish. */
  over: boolean;
}

function Work({ name, spans, scale, over }: WorkProps): JSX.Element {
  const bars = pack(spans, scale);
  return (
    <Lane name={name} rows={Math.max(0, ...bars.map(({ row }) => row)) + 1}>
      {bars.map((bar, index) => {
        const words = [visible(bar.span.name), describe(bar, scale, over)] as const;
        return (
          <i
            key={index}
            class={bar.span.end === undefined ? "bar open" : "bar"}
            data-state={bar.span.state}
            style={{ ...stretch(bar.left, bar.right), "--row": bar.row }}
            title={words.join(", ")}
          >
            <Label name={words[0]} detail={words[1]} />
          </i>
        );
      })}
    </Lane>
  );
}

function describe(
  { span: { start, end, state }, count }: Bar,
  scale: Scale,
  over: boolean,
): string {
  if (count > 1) return `and ${(count - 1).toLocaleString("en")} more`;
  if (end !== undefined) return `${state === "failed" ? "failed after " : ""}${took(end - start)}`;
  if (over) return "never finished";
  const waits = state === "approval" || state === "pending";
  return `${waits ? "waiting" : "open"} ${span(scale.present - start)}`;
}
