import type { ComponentChildren, JSX } from "preact";
import { shorten, visible } from "../model/format.ts";
import type { Moment, Tone } from "../model/liveness.ts";
import { VerdictIcon } from "../ui/parts.tsx";

/** The coordinator's verdict, unless the page has no news and it may have changed. */
export function headline({ verdict }: Moment, isOutdated: boolean): { label: string; tone: Tone } {
  return isOutdated
    ? { label: "No news", tone: "idle" }
    : { label: verdict.label, tone: verdict.level as Tone };
}

interface Props {
  moment: Moment;
  isOutdated: boolean;
  /** The controls at the end of the row. */
  children: ComponentChildren;
}

export function Verdict({ moment, isOutdated, children }: Props): JSX.Element {
  const { run, verdict } = moment;
  const shown = headline(moment, isOutdated);
  const asOf = isOutdated ? `Last known as “${verdict.label}”: ` : "";
  return (
    <div class="verdict">
      <span class="emblem">
        <VerdictIcon {...shown} />
      </span>
      <h2 aria-live="polite">{shown.label}</h2>
      <div class="verdict-text">
        <p class="sentence">{`${asOf}${visible(verdict.text)}.`}</p>
        {run.error && <p class="cause">{visible(shorten(run.error.message, 600))}</p>}
      </div>
      {children}
    </div>
  );
}
