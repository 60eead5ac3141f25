// The two lanes that tell quiet from hung and dead: is the process there, and how long has it left?
import type { JSX } from "preact";
import { span, timeOfDay, visible } from "../model/format.ts";
import { contactKind, countdown, isPaused, type Moment, type Tone } from "../model/liveness.ts";
import type { Log } from "../model/log.ts";
import type { Future, Scale } from "../model/timeline.ts";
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

/** Only the last contact is recorded, so the line says "there until", not each beat. */
export function Heartbeat({ moment: { run, now }, log, scale }: Props): JSX.Element {
  const { state, lastSeenAt, exit } = run.agent;
  const last = exit?.at ?? lastSeenAt;
  if (last === undefined) return <Note tone="idle" text="no contact" scale={scale} />;
  const tone = state === "lost" ? "bad" : state === "exited" ? "idle" : "good";
  const [from, to] = [scale.x(Math.min(log.times[0] ?? last, last)), scale.x(last)];
  const kind = contactKind(run)
    .replace("agent ", "")
    .replace(/^last /, "");
  return (
    <>
      <i class="line" data-tone={exit ? "good" : tone} style={stretch(from, to)} />
      {!exit && <i class="line silent" data-tone={tone} style={stretch(to, scale.edge)} />}
      <i key={last} class="beat" data-tone={tone} style={{ left: `${to}%` }} />
      <Note
        tone={tone}
        text={exit ? agent(run.agent) : `${kind} ${span(now - last)} ago`}
        scale={scale}
      />
    </>
  );
}

export function Watchdog({ moment, log, scale, next }: Props & { next: Future }): JSX.Element {
  const { run, now } = moment;
  const { warnsAt, failsAt, closesAt } = next;
  const clock = countdown(moment)?.clock;
  const { warned } = run.watchdog;
  const origins = { stall: run.updatedAt, tool: run.updatedAt, heartbeat: run.agent.lastSeenAt };
  const origin =
    clock &&
    ({ ...origins, connect: run.startedAt, run: run.startedAt, custom: now }[clock] ?? now);
  const warnedAt = warned ? (log.warnings.at(-1)?.at ?? now) : now;
  const alarm = run.agent.state === "lost" || clock === "connect" ? "bad" : "warn";
  const part = (kind: string, tone: Tone, from: number, to: number, text = ""): JSX.Element => (
    <i class={`bar ${kind}`} data-tone={tone} style={stretch(scale.x(from), scale.x(to))}>
      <span>{text}</span>
    </i>
  );
  const deadline = warnsAt ?? failsAt ?? closesAt;
  const verb = warnsAt ? "warning" : failsAt ? "fails" : "bridge closes";
  const tone = warnsAt ? "calm" : failsAt ? alarm : "idle";
  const idle =
    run.status !== "running"
      ? ""
      : isPaused(moment)
        ? "paused"
        : warned
          ? "left to run"
          : "no clock runs";

  return (
    <>
      {origin && part("spent", "calm", origin, warnedAt, `${clock} clock · ${span(now - origin)}`)}
      {warned && part("spent", alarm, warnedAt, now, "warned")}
      {closesAt &&
        run.finishedAt &&
        part("spent", "idle", run.finishedAt, now, "bridge still open")}
      {deadline &&
        part("left", tone, scale.present, deadline, `${verb} in ${span(deadline - now)}`)}
      {warnsAt && failsAt && part("left last", "warn", warnsAt, failsAt)}
      {!deadline && idle && <Note tone={warned ? alarm : "idle"} text={idle} scale={scale} />}
      {log.warnings
        .slice(-MOST_WARNINGS)
        .filter(({ at }) => at >= scale.from)
        .map(({ at, text }) => (
          <i
            key={at}
            class="flag"
            data-tone="warn"
            style={{ left: `${scale.x(at)}%` }}
            title={`${timeOfDay(at)}: ${visible(text)}`}
          >
            <Icon name="alert" />
          </i>
        ))}
    </>
  );
}

/** Words beside "now" or, where there is no future, before the end. */
function Note({ tone, text, scale }: { tone: Tone; text: string; scale: Scale }): JSX.Element {
  const fits = scale.edge < 90;
  const style = fits ? { left: `${scale.edge}%` } : { right: `${100 - scale.edge}%` };
  return (
    <i class={fits ? "note" : "note before"} data-tone={tone} style={style}>
      {text}
    </i>
  );
}
