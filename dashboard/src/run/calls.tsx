// The calls that wait for a person. One is shown at a time, and no event puts another in its place
// while the person may be about to answer it.
import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Call } from "runwarden";
import type { Client } from "../api/client.ts";
import { SECOND } from "../model/format.ts";
import type { Moment } from "../model/liveness.ts";
import { type Request, waits } from "../model/requests.ts";
import { keepsFocus } from "../ui/kept-focus.ts";
import { answerRequest } from "./steer/answer.ts";
import { Queue } from "./steer/queue.tsx";
import { lookOf, RequestView } from "./steer/request.tsx";
import type { Steering } from "./steer/steering.ts";
import { useRequests } from "./steer/use-requests.ts";

/** After an outcome has stood this long with nothing else waiting, the person is done with it. */
const OUTCOME_IS_READ = 4 * SECOND;

interface Props {
  client: Client;
  calls: Call[];
  moment: Moment;
  steering?: Steering;
}

export function WaitingCalls({ client, calls, moment, steering }: Props): JSX.Element | null {
  const shownKey = useRef<string>(undefined);
  const [, setPicks] = useState(0);
  const [doneWith, setDoneWith] = useState<string>();
  const [hasDialog, setHasDialog] = useState(false);
  const [all, update] = useRequests(client, moment.run.runId, calls, shownKey.current);
  const requests = all.filter(({ isDismissed }) => !isDismissed);
  const waiting = requests.filter(waits);

  const last = requests.find(({ key }) => key === shownKey.current);
  const isReplaceable = !last || (last.key === doneWith && !hasDialog);
  const shown = (isReplaceable && waiting[0]) || last;
  shownKey.current = shown?.key;

  const isIdle = shown?.outcome !== undefined && waiting.length === 0 && !hasDialog;
  useEffect(() => {
    setDoneWith(undefined);
    if (!isIdle) return;
    const timer = setTimeout(() => setDoneWith(shown.key), OUTCOME_IS_READ);
    return () => clearTimeout(timer);
  }, [isIdle, shown?.key]);

  function pick({ key }: Request): void {
    shownKey.current = key;
    setDoneWith(undefined);
    setPicks((picks) => picks + 1);
  }

  function dismiss(): void {
    for (const { key } of requests) update(key, { isDismissed: true });
    // The whole card goes, so it cannot keep the focus itself.
    document.querySelector("main")?.focus({ preventScroll: true });
  }

  if (!shown) return null;
  const [next] = waiting;
  return (
    <section
      class={shown.key === doneWith ? "card waiting-calls folded" : "card waiting-calls"}
      data-tone={waiting.length > 0 ? "ask" : "idle"}
      aria-label="Waiting calls"
      tabIndex={-1}
      ref={keepsFocus}
    >
      <div data-tone={lookOf(shown).tone}>
        <RequestView
          key={shown.key}
          request={shown}
          now={moment.now}
          answer={
            steering &&
            ((answer, onReport) =>
              answerRequest(steering, moment.run, shown, answer, update, onReport))
          }
          onNext={next && (() => pick(next))}
          onDismiss={dismiss}
          onDialog={setHasDialog}
        />
      </div>
      {requests.length > 1 && <Queue requests={requests} shown={shown} onPick={pick} />}
    </section>
  );
}
