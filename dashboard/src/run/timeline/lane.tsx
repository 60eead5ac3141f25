// The pieces that the timeline's lanes are made of.
import type { ComponentChildren, JSX } from "preact";
import type { Tone } from "../../model/liveness.ts";
import { FULL_WIDTH, type Scale } from "../../model/timeline.ts";

interface LaneProps {
  name: string;
  rows?: number;
  children: ComponentChildren;
}

export function Lane({ name, rows = 1, children }: LaneProps): JSX.Element {
  return (
    <div class="lane" data-lane={name} style={{ "--rows": rows }}>
      <span>{name}</span>
      <div class="track">{children}</div>
    </div>
  );
}

export function stretch(left: number, right: number): { left: string; width: string } {
  return { left: `${left}%`, width: `${right - left}%` };
}

/** The text on a bar. The detail is hidden where it does not fit. */
export function Label({ name, detail }: { name: string; detail: string }): JSX.Element {
  return (
    <span>
      <b>{name}</b> <small>{detail}</small>
    </span>
  );
}

/** A short text to the right of "now", or to its left if the timeline has no future part. */
export function Note(props: { tone: Tone; text: string; scale: Scale }): JSX.Element {
  const { edge } = props.scale;
  const fits = edge < FULL_WIDTH;
  const style = fits ? { left: `${edge}%` } : { right: `${100 - edge}%` };
  return (
    <i class={fits ? "note" : "note before"} data-tone={props.tone} style={style}>
      {props.text}
    </i>
  );
}
