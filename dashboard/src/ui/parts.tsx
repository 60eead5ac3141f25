import type { ComponentChildren, JSX } from "preact";
import type { RunwardenError } from "runwarden";
import { span, timeOfDay } from "../model/format.ts";
import type { Tone } from "../model/liveness.ts";
import { mayPass } from "./hooks.ts";
import { Icon, type IconName } from "./icon.tsx";

const ICONS: { [tone in Tone]: IconName } = {
  good: "pulse",
  calm: "clock",
  ask: "person",
  warn: "alert",
  bad: "cross",
  idle: "pause",
};

export interface Badge {
  label: string;
  tone: Tone;
}

export function VerdictIcon({ label, tone }: Badge): JSX.Element {
  return (
    <Icon name={label === "Completed" ? "check" : label === "Aborted" ? "stop" : ICONS[tone]} />
  );
}

export function Pill(badge: Badge): JSX.Element {
  return (
    <span class="pill" data-tone={badge.tone}>
      <VerdictIcon {...badge} />
      {badge.label}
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

interface StaleProps {
  /** From `usePoll`. A request that hangs has no error. */
  error?: RunwardenError;
  silentFor?: number;
  /** The coordinator's time in its last reply, if there has been one. */
  at?: number;
}

/** Says that the page has no news, so that nobody takes that for an agent's silence. */
export function Stale({ error, silentFor = 0, at }: StaleProps): JSX.Element {
  // The duration is hidden from screen readers, which would read the alert again each second.
  return (
    <Notice tone="warn">
      <strong>
        No news from the coordinator<span aria-hidden="true"> for {span(silentFor)}</span>.
      </strong>{" "}
      {error ? error.message.replace(/\.?$/, ".") : "It is slow to answer."}{" "}
      {at ? `This is how things stood at ${timeOfDay(at)}, and it` : "This"} says nothing about the
      agent.{(!error || mayPass(error)) && " Still trying."}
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
