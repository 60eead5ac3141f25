// The timeline's Heartbeat and Watchdog lanes. The first shows whether the agent's process is still
// there, and the second how long the run has until it is warned or failed.
import type { JSX } from "preact";
import type { Clock, RunRecord } from "runwarden";
import { span, timeOfDay, visible } from "../model/format.ts";
import {
  atDeadline,
  countdown,
  heartbeatsAreComing,
  isPaused,
  type Moment,
  type Tone,
} from "../model/liveness.ts";
import type { Log } from "../model/log.ts";
import { FULL_WIDTH, type Future, type Scale, warnedSince } from "../model/timeline.ts";
import { Icon } from "../ui/icon.tsx";
import { agent } from "./facts.tsx";

const MOST_WARNINGS = 100;

interface Props {
  moment: Moment;
  log: Log;
  scale: Scale;
}

export function stretch(left: number, right: number): { left: string; width: string } {
  return { left: `${left}%`, width: `${right - left}%` };
}

/** The text on a bar. The detail is hidden where it does not fit. */
export function Label({ name, detail }: { name: string; detail?: string }): JSX.Element {
  return (
    <span>
      <b>{name}</b> <small>{detail}</small>
    </span>
  );
}

/**
 * The coordinator records only the last contact, so this draws one line up to it, not each
 * heartbeat.
 */
export function Heartbeat({ moment, log, scale }: Props): JSX.Element {
  const { state, lastSeenAt, exit } = moment.run.agent;
  const last = exit?.at ?? lastSeenAt;
  if (last === undefined) return <Note tone="idle" text="no contact" scale={scale} />;
  const fresh = heartbeatsAreComing(moment) && moment.run.bridge.state !== "closed";
  const tone = state === "lost" ? "bad" : fresh && !exit ? "good" : "idle";
  const [from, to] = [scale.x(Math.min(log.activity[0]?.at ?? last, last)), scale.x(last)];
  const text = exit ? agent(moment.run.agent) : `seen ${span(moment.now - last)} ago`;
  return (
    <>
      <i class="line" style={stretch(from, to)} />
      {!exit && <i class="line silent" data-tone={tone} style={stretch(to, scale.edge)} />}
      <i key={last} class="beat" data-tone={tone} style={{ left: `${to}%` }} />
      <Note tone={tone} text={text} scale={scale} />
    </>
  );
}

export function Watchdog({ moment, log, scale, next }: Props & { next: Future }): JSX.Element {
  const { run, now } = moment;
  const { warnsAt, failsAt, closesAt } = next;
  const clock = countdown(moment)?.clock;
  const { warned } = run.watchdog;
  const warnedAt = warnedSince(run, log) ?? now;
  const alarm = run.agent.state === "lost" || clock === "connect" ? "bad" : "warn";

  const past = (tone: Tone, from: number, to: number, name: string, detail = ""): JSX.Element => (
    <i class="bar past" data-tone={tone} style={stretch(scale.x(from), scale.x(to))}>
      <Label name={name} detail={detail} />
    </i>
  );
  const ahead = (tone: Tone, from: number, to: number): JSX.Element => (
    <i class="ahead" data-tone={tone} style={stretch(scale.x(from), scale.x(to))} />
  );
  const note = (tone: Tone, text: string): JSX.Element => (
    <Note tone={tone} text={text} scale={scale} />
  );

  function outlook(): JSX.Element | undefined {
    if (warnsAt) return note("calm", `warning in ${span(warnsAt - now)}`);
    if (failsAt) return note(alarm, `${atDeadline(run)} in ${span(failsAt - now)}`);
    if (closesAt) return note("idle", `closes in ${span(closesAt - now)}`);
    if (warned) return note(alarm, "left to run");
    if (run.status === "running")
      return note("idle", isPaused(moment) ? "paused" : "no clock runs");
    return log.warnings.length > 0 ? undefined : note("idle", "no warnings");
  }

  const origin = clock && originOf(clock, run);
  return (
    <>
      {origin && past("calm", origin, warnedAt, `${clock} clock`, span(warnedAt - origin))}
      {warned && past(alarm, warnedAt, now, "warned", `${span(now - warnedAt)} ago`)}
      {closesAt && run.finishedAt && past("idle", run.finishedAt, now, "bridge open")}
      {warnsAt && ahead("calm", scale.present, warnsAt)}
      {failsAt && ahead(alarm, warnsAt ?? scale.present, failsAt)}
      {closesAt && ahead("idle", scale.present, closesAt)}
      {outlook()}
      {log.warnings
        .slice(-MOST_WARNINGS)
        .filter(({ at }) => at >= scale.from)
        .map(({ at, text }) => (
          <i
            key={at}
            class="flag"
            style={{ left: `${scale.x(at)}%` }}
            title={`${timeOfDay(at)}: ${visible(text)}`}
          >
            <Icon name="alert" />
          </i>
        ))}
    </>
  );
}

function originOf(clock: Clock, run: RunRecord): number | undefined {
  return run.watchdog.clocks.find((running) => running.clock === clock)?.since;
}

/** A short text to the right of "now", or to its left if the timeline has no future part. */
function Note({ tone, text, scale }: { tone: Tone; text: string; scale: Scale }): JSX.Element {
  const fits = scale.edge < FULL_WIDTH;
  const style = fits ? { left: `${scale.edge}%` } : { right: `${100 - scale.edge}%` };
  return (
    <i class={fits ? "note" : "note before"} data-tone={tone} style={style}>
      {text}
    </i>
  );
}
