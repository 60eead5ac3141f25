// The results of what the person did. They are kept here, outside any page, because a reply can
// come after its dialog has closed or the reader has gone elsewhere.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { runHref } from "../browser/route.ts";
import { Icon } from "./icon.tsx";
import { keepsFocus } from "./kept-focus.ts";
import { ignoreRepeatsOfClick } from "./steady.tsx";

/** A `good` report goes away by itself. Any other stays until it is dismissed or replaced. */
export interface Report {
  tone: "good" | "warn" | "bad";
  text: string;
}

interface Result extends Report {
  runId: string;
  runName: string;
  /** It is only read out, because the page already shows it. */
  unseen?: boolean;
}

const GOOD_NEWS_STAYS = 8000;

const results = new Map<string, Result>();
let redraw = (): void => {};

/** Shows a result, in place of any earlier one with this id. */
export function showResult(id: string, result: Result): void {
  results.set(id, result);
  redraw();
  if (result.tone !== "good") return;
  setTimeout(() => results.get(id) === result && dismiss(id), GOOD_NEWS_STAYS);
}

function dismiss(id: string): void {
  results.delete(id);
  redraw();
}

export function Results(): JSX.Element {
  const [, setDrawn] = useState(0);
  useEffect(() => {
    redraw = () => setDrawn((drawn) => drawn + 1);
    // This is unmounted on signing out, and the next person should not read these.
    return () => results.clear();
  }, []);
  return (
    <section
      class="action-results"
      aria-label="Results"
      aria-live="polite"
      tabIndex={-1}
      ref={keepsFocus}
    >
      {[...results].reverse().map(([id, result]) =>
        result.unseen ? (
          <p key={id} class="unseen">
            {result.text}
          </p>
        ) : (
          <Shown key={id} id={id} result={result} />
        ),
      )}
    </section>
  );
}

function Shown({ id, result }: { id: string; result: Result }): JSX.Element {
  const { tone, text, runId, runName } = result;
  const close = (): void => {
    ignoreRepeatsOfClick();
    dismiss(id);
  };
  return (
    <div class="outcome-note" data-tone={tone}>
      <Icon name={tone === "good" ? "check" : "alert"} />
      <p>
        {text} <a href={runHref(runId)}>{runName}</a>
      </p>
      <button type="button" class="ghost" aria-label="Dismiss" onClick={close}>
        <Icon name="cross" />
      </button>
    </div>
  );
}
