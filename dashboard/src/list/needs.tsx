// The runs that need a person, which lead the list whatever it is filtered by.
import type { ComponentChildren, JSX } from "preact";
import type { RunPage, Summary } from "runwarden";
import { listHref } from "../browser/route.ts";
import { Icon } from "../ui/icon.tsx";
import type { Needs } from "./use-runs.ts";

/** More would push the rest of the list off a laptop's screen. The counts lead to the others. */
const MOST_SHOWN = 6;

function distinct({ warned, waiting }: Needs): [Summary[], Summary[]] {
  const isWarned = new Set(warned.runs.map(({ runId }) => runId));
  return [warned.runs, waiting.runs.filter(({ runId }) => !isWarned.has(runId))];
}

/** Warned runs come first, but leave half of the places to waiting ones. */
export function leadingRuns(needs: Needs): Summary[] {
  const [warned, waiting] = distinct(needs);
  const places = Math.max(MOST_SHOWN / 2, MOST_SHOWN - waiting.length);
  return [...warned.slice(0, places), ...waiting].slice(0, MOST_SHOWN);
}

/** Gives "" if no run needs a person. */
export function howManyNeed(needs: Needs): string {
  const total = distinct(needs).flat().length;
  return total ? `${total}${needs.warned.cursor || needs.waiting.cursor ? "+" : ""}` : "";
}

function Count({ page, name }: { page: RunPage; name: keyof Needs }): JSX.Element | null {
  if (page.runs.length === 0) return null;
  const tone = name === "warned" ? "warn" : "ask";
  return (
    <a class="pill" data-tone={tone} href={listHref({ [name]: "true" })}>
      {page.runs.length}
      {page.cursor && "+"} {name}
    </a>
  );
}

interface Props {
  needs?: Needs;
  isStale: boolean;
  /** How many rows `children` has. */
  shown: number;
  children: ComponentChildren;
}

export function NeedsPerson({ needs, isStale, shown, children }: Props): JSX.Element {
  const total = needs && howManyNeed(needs);
  const none = isStale ? "Not known whether a run needs a person" : "No run needs a person";
  return (
    <section class="card needs" aria-label="Needs a person">
      <header>
        {!total && <Icon name={isStale ? "alert" : "check"} />}
        <h2 class={total ? undefined : "muted"}>{total ? "Needs a person" : none}</h2>
        {needs && <Count page={needs.warned} name="warned" />}
        {needs && <Count page={needs.waiting} name="waiting" />}
        {needs && shown > 0 && distinct(needs).flat().length > shown && (
          <span class="muted shown">
            Showing {shown} of {total}
          </span>
        )}
      </header>
      {children}
    </section>
  );
}
