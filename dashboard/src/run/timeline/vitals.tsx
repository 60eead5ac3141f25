// The timeline's Heartbeat and Watchdog lanes. The first shows whether the agent's process is still
// there, and the second what the watchdog has done and will do next.
import type { JSX } from "preact";
import { shorten, span, timeOfDay, visible } from "../../model/format.ts";
import type { Mark, RunHistory } from "../../model/history.ts";
import type { Moment, Tone } from "../../model/liveness.ts";
import type { Scale } from "../../model/timeline.ts";
import { contact, warnedSince } from "../../model/vitals.ts";
import { Icon, type IconName } from "../../ui/icon.tsx";
import { Label, Note, stretch } from "./lane.tsx";

const MOST_MARKS = 100;
const MARK_ICONS: { [kind in Mark["kind"]]: IconName } = {
  warning: "alert",
  loop: "repeat",
  budget: "gauge",
  nudge: "bolt",
};

interface Props {
  moment: Moment;
  history: RunHistory;
  scale: Scale;
}

/** The coordinator records only the last contact, so this draws one line up to it. */
export function Heartbeat({ moment, history, scale }: Props): JSX.Element {
  const { at, tone, text } = contact(moment);
  if (at === undefined) return <Note tone={tone} text={text} scale={scale} />;
  const from = scale.x(Math.min(history.activity[0]?.at ?? at, at));
  const to = scale.x(at);
  return (
    <>
      <i class="line" style={stretch(from, to)} />
      {!moment.run.agent.exit && (
        <i class="line silent" data-tone={tone} style={stretch(to, scale.edge)} />
      )}
      <i key={at} class="beat" data-tone={tone} style={{ left: `${to}%` }} />
      <Note tone={tone} text={text} scale={scale} />
    </>
  );
}

export function Watchdog({ moment, history, scale }: Props): JSX.Element {
  const { run, verdict, now } = moment;
  const { warned, clocks } = run.watchdog;
  const clock = warned ? run.watchdog.clock : verdict.next?.clock;
  const origin = clocks.find((running) => running.clock === clock)?.since;
  const warnedAt = warnedSince(run, history) ?? now;
  const alarm = verdict.level === "bad" ? "bad" : "warn";
  const isLingering = run.bridge.state === "lingering";
  const ahead = outlook(moment, alarm);

  const past = (tone: Tone, from: number, to: number, name: string, detail = ""): JSX.Element => (
    <i class="bar past" data-tone={tone} style={stretch(scale.x(from), scale.x(to))}>
      <Label name={name} detail={detail} />
    </i>
  );
  const marks = history.marks.filter(({ at }) => at >= scale.from).slice(-MOST_MARKS);
  // A mark moves aside for later ones at the same place, which would hide it.
  const covering = (at: number, index: number): number =>
    marks.slice(index + 1, index + 4).filter((later) => scale.x(later.at) - scale.x(at) < 1).length;
  return (
    <>
      {origin && past("calm", origin, warnedAt, `${clock} clock`, span(warnedAt - origin))}
      {warned && past(alarm, warnedAt, now, "warned", `${span(now - warnedAt)} ago`)}
      {isLingering && run.finishedAt && past("idle", run.finishedAt, now, "bridge open")}
      {ahead?.at && (
        <i class="ahead" data-tone={ahead.tone} style={stretch(scale.edge, scale.x(ahead.at))} />
      )}
      {ahead && <Note tone={ahead.tone} text={ahead.text} scale={scale} />}
      {!ahead && history.marks.length === 0 && (
        <Note tone="idle" text="no warnings" scale={scale} />
      )}
      {marks.map(({ kind, at, text }, index) => (
        <i
          key={index}
          class="flag"
          data-kind={kind}
          style={{ left: `${scale.x(at)}%`, "--covered": covering(at, index) }}
          title={`${timeOfDay(at)}: ${visible(shorten(text, 300))}`}
        >
          <Icon name={MARK_ICONS[kind]} />
        </i>
      ))}
    </>
  );
}

/** What comes next. It counts from the verdict's time, so that it agrees with the sentence. */
function outlook(
  { run, verdict }: Moment,
  alarm: Tone,
): { tone: Tone; text: string; at?: number } | undefined {
  if (verdict.next) {
    const { kind, at } = verdict.next;
    const isCalm = kind === "warning" && verdict.level !== "warn" && verdict.level !== "bad";
    return { tone: isCalm ? "calm" : alarm, text: `${kind} in ${span(at - verdict.at)}`, at };
  }
  const at = run.bridge.closesAt;
  if (at) return { tone: "idle", text: `closes in ${span(at - verdict.at)}`, at };
  if (run.watchdog.warned) return { tone: alarm, text: "left to run" };
  return run.status === "running" ? { tone: "idle", text: "nothing is due" } : undefined;
}
