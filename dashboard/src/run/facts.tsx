import type { ComponentChildren, JSX } from "preact";
import type { Agent, RunRecord } from "runwarden";
import { plain } from "../api/json.ts";
import { listHref } from "../browser/route.ts";
import { count, dateAndTime, visible } from "../model/format.ts";

const LIMITS = ["stall", "tool", "heartbeat", "run", "warning", "collect"] as const;

export function Facts({ run, linkThread }: { run: RunRecord; linkThread: boolean }): JSX.Element {
  const thread = visible(run.threadId);
  const data = Object.entries({ Result: run.result, Usage: run.usage, Metadata: run.metadata })
    .map(([title, value]) => ({ title, text: visible(plain(value, 2)) }))
    .filter(({ text }) => text && text !== "{}");
  return (
    <aside class="card facts" aria-label="Details">
      <h2>Details</h2>
      <dl>
        <Fact name="Run">
          <code class="id">{run.runId}</code>
        </Fact>
        <Fact name="Thread">
          {linkThread ? <a href={listHref({ threadId: run.threadId })}>{thread}</a> : thread}
        </Fact>
        <Fact name="Status">
          {run.status}, {run.phase}
        </Fact>
        <Fact name="Created">{dateAndTime(run.startedAt)}</Fact>
        {run.finishedAt !== undefined && <Fact name="Ended">{dateAndTime(run.finishedAt)}</Fact>}
        <Fact name="Agent">{agent(run.agent)}</Fact>
        {run.agent.processes && run.status === "running" && (
          <Fact name="Commands">{run.agent.processes.busy ? "busy" : "idle"}</Fact>
        )}
        <Fact name="Bridge">{run.bridge.state}</Fact>
        {run.lateEvents > 0 && <Fact name="Late">{count(run.lateEvents, "event")}</Fact>}
      </dl>
      <h2>Limits</h2>
      <dl>
        {LIMITS.map((name) => (
          <Fact key={name} name={name}>
            {run.timeouts[name]}
          </Fact>
        ))}
        <Fact name="onStall">{run.onStall}</Fact>
      </dl>
      {data.map(({ title, text }) => (
        <div key={title}>
          <h2>{title}</h2>
          <pre>{text}</pre>
        </div>
      ))}
    </aside>
  );
}

function Fact({ name, children }: { name: string; children: ComponentChildren }): JSX.Element {
  return (
    <>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </>
  );
}

export function agent({ state, exit }: Agent): string {
  if (exit?.signal !== undefined) return visible(`${state} on signal ${exit.signal}`);
  return exit?.code === undefined ? state : `${state} with code ${plain(exit.code)}`;
}
