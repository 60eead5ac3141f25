import type { ComponentChildren, JSX } from "preact";
import type { Timeouts } from "runwarden";
import { plain } from "../api/json.ts";
import { count, dateAndTime, shorten, span, visible } from "../model/format.ts";
import { LIMITS } from "../model/limits.ts";
import type { Moment } from "../model/liveness.ts";
import { contact } from "../model/vitals.ts";
import { Spending } from "./spending.tsx";

export function Facts({ moment }: { moment: Moment }): JSX.Element {
  const { run } = moment;
  const metadata = visible(plain(run.metadata, 2));
  return (
    <div class="facts">
      <Spending run={run} />
      <State moment={moment} />
      <Group title="Rescue">
        <Fact name="Nudges">{`${run.nudgesUsed ?? 0} of ${run.nudges ?? 0} used`}</Fact>
        <Fact name="Retries">{run.retriedAs ? "retried" : `${run.retries ?? 0} left`}</Fact>
        <Fact name="On a stall">{run.onStall}</Fact>
        <Fact name="On a loop">{run.onLoop}</Fact>
      </Group>
      <Group title="Limits" class="limits">
        {Object.entries(LIMITS).map(([name, meaning]) => (
          <Fact key={name} name={name} meaning={meaning}>
            {run.timeouts[name as keyof Timeouts]}
          </Fact>
        ))}
      </Group>
      {metadata && metadata !== "{}" && (
        <section>
          <h2>Metadata</h2>
          <pre>{metadata}</pre>
        </section>
      )}
    </div>
  );
}

function State({ moment }: { moment: Moment }): JSX.Element {
  const { run, now } = moment;
  const { processes } = run.agent;
  const heard = contact(moment);
  return (
    <Group title="Run">
      <Fact name="Id">
        <code class="id">{run.runId}</code>
      </Fact>
      <Fact name="Created">{dateAndTime(run.startedAt)}</Fact>
      {run.finishedAt !== undefined && <Fact name="Ended">{dateAndTime(run.finishedAt)}</Fact>}
      <Fact name="Duration">{span((run.finishedAt ?? now) - run.startedAt)}</Fact>
      <Fact name="Agent">{heard.tone === "bad" ? `lost, ${heard.text}` : heard.text}</Fact>
      {processes && run.status === "running" && heard.tone === "good" && (
        <Fact name="Commands">
          {processes.busy ? "busy" : "idle"} for {span(now - processes.since)}
        </Fact>
      )}
      {run.repetition && (
        <Fact name="Loop">
          {visible(shorten(run.repetition.tools.join(", "), 120))},{" "}
          {count(run.repetition.times, "time")}
        </Fact>
      )}
      <Fact name="Bridge">{run.bridge.state}</Fact>
      {run.lateEvents > 0 && <Fact name="Late">{count(run.lateEvents, "event")}</Fact>}
    </Group>
  );
}

function Group(props: { title: string; class?: string; children: ComponentChildren }): JSX.Element {
  return (
    <section class={props.class}>
      <h2>{props.title}</h2>
      <dl>{props.children}</dl>
    </section>
  );
}

function Fact(props: { name: string; meaning?: string; children: ComponentChildren }): JSX.Element {
  return (
    <>
      <dt title={props.meaning}>{props.name}</dt>
      <dd>{props.children}</dd>
    </>
  );
}
