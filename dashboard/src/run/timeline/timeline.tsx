import type { JSX } from "preact";
import { useState } from "preact/hooks";
import {
  count,
  DAY,
  dayAndHour,
  HOUR,
  MINUTE,
  span,
  timeOfDay,
  visible,
} from "../../model/format.ts";
import type { RunHistory, Stamp } from "../../model/history.ts";
import type { Moment } from "../../model/liveness.ts";
import { FULL_WIDTH, histogram, nearest, Scale } from "../../model/timeline.ts";
import { commandSpans, presentOf } from "../../model/vitals.ts";
import { Lane, stretch } from "./lane.tsx";
import { Heartbeat, Watchdog } from "./vitals.tsx";
import { Work } from "./work.tsx";

const WINDOWS = [HOUR, 10 * MINUTE, MINUTE];
/** In percent: the position of "now", and the room that a label on the axis needs. */
const WIDE = { now: 81, label: 6 };
const NARROW = { now: 52, label: 17 };

interface Props {
  moment: Moment;
  history: RunHistory;
  isNarrow: boolean;
  /** Called with the event that is nearest to a click. */
  onPick: (event: Stamp) => void;
}

export function Timeline({ moment, history, isNarrow, onPick }: Props): JSX.Element {
  const { run, verdict } = moment;
  const [shown, setShown] = useState(Infinity);
  const present = presentOf(moment, history);
  const isOver = run.bridge.state === "closed";
  const room = isNarrow ? NARROW : WIDE;
  const edge = isOver ? FULL_WIDTH : room.now;
  const horizon = verdict.next?.at ?? run.bridge.closesAt;
  const start = Math.min(run.startedAt, history.activity[0]?.at ?? Infinity);
  const scale = new Scale(Math.max(start, present - shown), present, horizon, edge);
  const tickLabel = present - scale.from > DAY ? dayAndHour : timeOfDay;
  const windows = WINDOWS.filter((length) => length < present - start);
  const ticks = scale.ticks().map((at) => ({ at, x: scale.x(at) }));
  const buckets = histogram(history.activity, scale, run.finishedAt ? run.lastSeq : Infinity);
  const lane = { scale, isOver };

  function pick(event: MouseEvent): void {
    const box = (event.currentTarget as Element).querySelector(".sky")?.getBoundingClientRect();
    if (!box) return;
    const time = scale.timeAt(((event.clientX - box.left) / box.width) * 100);
    const picked = nearest(history.activity, time);
    if (picked) onPick(picked);
  }

  return (
    <div class="timeline-frame">
      {/* biome-ignore lint/a11y/useKeyWithClickEvents: a short cut; the log scrolls by keyboard */}
      <div
        class="timeline"
        role="img"
        aria-label={`Timeline. ${visible(verdict.text)}.`}
        onClick={pick}
      >
        <div class="sky">
          {ticks.map(({ at, x }) => (
            <i key={at} class="tick" style={{ left: `${x}%` }}>
              {x > room.label / 2 && x < edge - room.label && <span>{tickLabel(at)}</span>}
            </i>
          ))}
          {!isOver && (
            <i class="future" style={stretch(scale.edge, 100)}>
              <span>{timeOfDay(present)}</span>
            </i>
          )}
          {run.finishedAt !== undefined && run.finishedAt >= scale.from && (
            <i class="end" style={{ left: `${scale.x(run.finishedAt)}%` }}>
              <span class="ended">ended</span>
            </i>
          )}
        </div>
        <Lane name="Events">
          {buckets.map((bucket) => (
            <i
              key={bucket.at}
              class={bucket.late ? "events late" : "events"}
              style={{ ...stretch(bucket.left, bucket.right), height: `${bucket.height * 100}%` }}
              title={`${count(bucket.count, bucket.late ? "late event" : "event")} at ${timeOfDay(bucket.at)}`}
            />
          ))}
        </Lane>
        <Work name="Steps" spans={history.work.step} {...lane} />
        <Work name="Subagents" spans={history.work.subagent} {...lane} />
        <Work name="Tools" spans={history.work.tool} {...lane} />
        <Work name="Commands" spans={commandSpans(moment, history)} {...lane} />
        <Work name="Calls" spans={history.work.call} {...lane} />
        <Lane name="Heartbeat">
          <Heartbeat moment={moment} history={history} scale={scale} />
        </Lane>
        <Lane name="Watchdog">
          <Watchdog moment={moment} history={history} scale={scale} />
        </Lane>
      </div>
      {windows.length > 0 && (
        <select
          class="window"
          aria-label="Time shown"
          onChange={(event) => setShown(Number(event.currentTarget.value))}
        >
          {[Infinity, ...windows].map((length) => (
            <option key={length} value={length} selected={length === shown}>
              {length === Infinity ? "Whole run" : `Last ${span(length)}`}
            </option>
          ))}
        </select>
      )}
    </div>
  );
}
