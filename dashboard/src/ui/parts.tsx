import type { ComponentChildren, JSX } from "preact";
import type { RunwardenError } from "runwarden";
import { timeOfDay } from "../model/format.ts";
import type { Tone, Verdict } from "../model/liveness.ts";
import { Icon, type IconName } from "./icon.tsx";

const ICONS: { [tone in Tone]: IconName } = {
  good: "pulse",
  calm: "clock",
  ask: "person",
  warn: "alert",
  bad: "cross",
  idle: "pause",
};

export function VerdictIcon({ label, tone }: Verdict): JSX.Element {
  return (
    <Icon name={label === "Completed" ? "check" : label === "Aborted" ? "stop" : ICONS[tone]} />
  );
}

export function Pill(verdict: Verdict): JSX.Element {
  return (
    <span class="pill" data-tone={verdict.tone}>
      <VerdictIcon {...verdict} />
      {verdict.label}
    </span>
  );
}

export function Notice(props: { tone: Tone; children: ComponentChildren }): JSX.Element {
  return (
    <p class="notice" data-tone={props.tone} role="alert">
      <Icon name="alert" />
      <span>{props.children}</span>
    </p>
  );
}

/** Says that what is on the page is old, and why. */
export function Stale({ error, at = 0 }: { error: RunwardenError; at?: number }): JSX.Element {
  return (
    <Notice tone="warn">
      {error.message} This is how things stood at {timeOfDay(at)}. Retrying.
    </Notice>
  );
}

interface EmptyProps {
  icon: IconName;
  title: string;
  tone?: Tone;
  children?: ComponentChildren;
}

export function Empty({ icon, title, tone = "idle", children }: EmptyProps): JSX.Element {
  return (
    <div class="empty" data-tone={tone} role={tone === "bad" ? "alert" : undefined}>
      <span class="emblem">
        <Icon name={icon} />
      </span>
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Loading(): JSX.Element {
  return (
    <p class="empty loading" role="status">
      Loading…
    </p>
  );
}
