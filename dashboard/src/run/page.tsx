import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { RunwardenError } from "runwarden";
import type { Client } from "../api/client.ts";
import { lastListHref } from "../browser/route.ts";
import { runName } from "../model/format.ts";
import type { Stamp } from "../model/history.ts";
import type { Moment } from "../model/liveness.ts";
import { mayPass, useTitle } from "../ui/hooks.ts";
import { Icon } from "../ui/icon.tsx";
import { Empty, Loading, Stale } from "../ui/parts.tsx";
import { Actions } from "./actions.tsx";
import { WaitingCalls } from "./calls.tsx";
import { Composer } from "./composer.tsx";
import { Facts } from "./facts.tsx";
import { Files } from "./files/files.tsx";
import { useArtifacts } from "./files/use-artifacts.ts";
import { Heading } from "./heading.tsx";
import { LogView } from "./log.tsx";
import { type Panel, Panels } from "./panels.tsx";
import { Timeline } from "./timeline/timeline.tsx";
import { useIsNarrow, useTimelineFold } from "./use-layout.ts";
import { type LiveRun, useRun } from "./use-run.ts";
import { headline, Verdict } from "./verdict.tsx";

export function RunPage({ client, id }: { client: Client; id: string }): JSX.Element {
  const live = useRun(client, id);
  const { moment, error, silentFor } = live;
  const refusal = error && !mayPass(error) ? error : undefined;
  // Once a run has settled, its verdict stays true without news.
  const isOutdated = silentFor !== undefined && moment?.run.bridge.state !== "closed";
  const title = moment && `${headline(moment, isOutdated).label} · ${runName(moment.run)}`;
  useTitle(refusal ? "Unavailable" : (title ?? (silentFor ? "No news" : "Run")));

  if (refusal) return <Unavailable client={client} error={refusal} />;
  if (!moment) return silentFor ? <Stale error={error} silentFor={silentFor} /> : <Loading />;
  return <Run client={client} live={live} moment={moment} isOutdated={isOutdated} />;
}

interface Props {
  client: Client;
  live: LiveRun;
  moment: Moment;
  isOutdated: boolean;
}

function Run({ client, live, moment, isOutdated }: Props): JSX.Element {
  const { run, verdict, unanswered } = moment;
  const { runId } = run;
  const { error, silentFor, refresh, log, history, tailState } = live;
  const steering = client.role === "app" ? { client, runId, onChange: refresh } : undefined;
  const files = useArtifacts(client, run);
  const isNarrow = useIsNarrow();
  const [isTimelineOpen, toggleTimeline] = useTimelineFold(run.waitingCalls > 0);
  const [chosen, choose] = useState("Conversation");
  const [jump, setJump] = useState<Stamp>();

  function showEvent(event: Stamp): void {
    // It is a new object each time, so that picking the same event twice scrolls twice.
    setJump({ ...event });
    choose("Conversation");
  }

  const timeline = (
    <Timeline moment={moment} history={history} isNarrow={isNarrow} onPick={showEvent} />
  );
  const facts = <Facts moment={moment} />;
  const conversation = (
    <LogView
      client={client}
      runId={runId}
      log={log}
      state={tailState}
      moment={moment}
      jump={jump}
      footer={steering && <Composer {...steering} moment={moment} />}
    />
  );
  const panels: Panel[] = [
    { name: "Conversation", content: conversation },
    ...(isNarrow ? [{ name: "Timeline", content: timeline }] : []),
    {
      name: "Files",
      count: files.artifacts?.length,
      content: <Files client={client} run={run} files={files} />,
    },
    ...(isNarrow ? [{ name: "Details", content: facts }] : []),
  ];

  return (
    <div class={isOutdated ? "run outdated" : "run"}>
      <Heading client={client} run={run}>
        {steering && <Actions {...steering} moment={moment} />}
      </Heading>
      <div class="run-main">
        {silentFor && <Stale error={error} silentFor={silentFor} at={verdict.at} />}
        <section
          class="card liveness"
          data-tone={headline(moment, isOutdated).tone}
          aria-label="Liveness"
        >
          <Verdict moment={moment} isOutdated={isOutdated}>
            {!isNarrow && (
              <button
                type="button"
                class="ghost"
                aria-expanded={isTimelineOpen}
                onClick={toggleTimeline}
              >
                Timeline <Icon name="unfold" />
              </button>
            )}
          </Verdict>
          {!isNarrow && isTimelineOpen && timeline}
        </section>
        <WaitingCalls client={client} calls={unanswered} moment={moment} steering={steering} />
        <Panels panels={panels} chosen={chosen} onChoose={choose} />
      </div>
      {!isNarrow && (
        <aside class="card run-side" aria-label="Details">
          {facts}
        </aside>
      )}
    </div>
  );
}

function Unavailable({ client, error }: { client: Client; error: RunwardenError }): JSX.Element {
  const [title, detail] =
    error.status === 404
      ? ["There is no such run", "It may have been deleted."]
      : error.status === 401
        ? ["This link does not open a run", "It is incomplete, or the run has been deleted."]
        : ["The run cannot be read", error.message];
  return (
    <section class="card">
      <Empty icon="alert" tone="bad" title={title}>
        <p>
          {detail} {client.role === "app" && <a href={lastListHref()}>Back to the runs</a>}
        </p>
      </Empty>
    </section>
  );
}
