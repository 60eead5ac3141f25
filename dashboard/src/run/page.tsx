import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { RunwardenError } from "runwarden";
import type { Client } from "../api/client.ts";
import { listHref } from "../browser/route.ts";
import { shorten, visible } from "../model/format.ts";
import { sentence, verdict } from "../model/liveness.ts";
import { useNow, useTitle } from "../ui/hooks.ts";
import { Icon } from "../ui/icon.tsx";
import { Empty, Loading, Stale, VerdictIcon } from "../ui/parts.tsx";
import { Actions } from "./actions.tsx";
import { WaitingCall } from "./calls.tsx";
import { Facts } from "./facts.tsx";
import { type Jump, LogView } from "./log.tsx";
import { Timeline } from "./timeline.tsx";
import { useRun } from "./use-run.ts";

export function RunPage({ client, id }: { client: Client; id: string }): JSX.Element {
  const { value, error, at, refresh, log, tailState } = useRun(client, id);
  const [jump, setJump] = useState<Jump>();
  const clock = useNow();
  // While the coordinator cannot be read, the page's time stops at the last reply. Otherwise the
  // coordinator's outage would look like the agent's silence.
  const moment = value && { ...value, now: error ? (at ?? clock) : clock };
  const state = moment && verdict(moment);
  useTitle(moment ? `${state?.label} · ${moment.run.threadId}` : "Run");

  if (error && !(moment && error.transient)) return <Unavailable client={client} error={error} />;
  if (!moment || !state) return <Loading />;
  const { run, unanswered, now } = moment;
  const steering = client.role === "app" ? { client, runId: id, onChange: refresh } : undefined;
  return (
    <>
      <header class="run-head">
        <div>
          {steering && (
            <a class="back" href={listHref()}>
              <Icon name="back" /> Runs
            </a>
          )}
          <h1>{visible(run.threadId)}</h1>
        </div>
        {steering && <Actions {...steering} moment={moment} />}
      </header>
      {error && <Stale error={error} at={at} />}
      <section class="card liveness" data-tone={state.tone} aria-label="Liveness">
        <div class="verdict">
          <span class="emblem">
            <VerdictIcon {...state} />
          </span>
          <div>
            <h2 aria-live="polite">{state.label}</h2>
            <p class="sentence">{sentence(moment)}</p>
            {run.error && <p class="cause">{visible(shorten(run.error.message, 600))}</p>}
          </div>
        </div>
        <Timeline moment={moment} log={log} onPick={(at) => setJump({ at })} />
      </section>
      {unanswered
        .filter((call) => call.state !== "running")
        .map((call) => (
          <WaitingCall key={call.callId} call={call} now={now} steering={steering} />
        ))}
      <div class="run-body">
        <LogView log={log} state={tailState} moment={moment} jump={jump} />
        <Facts run={run} linkThread={client.role === "app"} />
      </div>
    </>
  );
}

function Unavailable({ client, error }: { client: Client; error: RunwardenError }): JSX.Element {
  const [title, detail] =
    error.status === 404
      ? ["There is no such run", "It may have been deleted."]
      : error.status === 401
        ? ["This link does not open a run", "It is incomplete, or the run has been deleted."]
        : ["The run cannot be read", `${error.message}${error.transient ? " Retrying." : ""}`];
  return (
    <section class="card">
      <Empty icon="alert" tone="bad" title={title}>
        <p>
          {detail} {client.role === "app" && <a href={listHref()}>Show all runs</a>}
        </p>
      </Empty>
    </section>
  );
}
