import type { ComponentChildren, JSX } from "preact";
import type { RunRecord } from "runwarden";
import type { Client } from "../api/client.ts";
import { lastListHref, listHref, runHref } from "../browser/route.ts";
import { runName, shortId, visible } from "../model/format.ts";
import { Icon } from "../ui/icon.tsx";

interface Props {
  client: Client;
  run: RunRecord;
  /** The run's actions. */
  children: ComponentChildren;
}

export function Heading({ client, run, children }: Props): JSX.Element {
  const isApp = client.role === "app";
  // A viewer may not list runs, so it gets no links to lists.
  const filter = (name: "owner" | "threadId", value: string): ComponentChildren =>
    isApp ? <a href={listHref({ [name]: value })}>{visible(value)}</a> : visible(value);
  // A retry has the viewer token of the run that it replaces.
  const link = (runId: string): JSX.Element => (
    <a href={runHref(runId, client.viewerToken)} title={runId}>
      …{shortId(runId)}
    </a>
  );
  return (
    <header class="run-head">
      {isApp && (
        <a class="button back" href={lastListHref()} aria-label="Runs" title="Back to the runs">
          <Icon name="back" />
        </a>
      )}
      <div class="run-name">
        <h1 title={runName(run)}>{runName(run)}</h1>
        <ul>
          {run.owner && <li>Owner {filter("owner", run.owner)}</li>}
          <li>Thread {filter("threadId", run.threadId)}</li>
          {run.retryOf && <li class="retry">Retry of {link(run.retryOf)}</li>}
          {run.retriedAs && <li class="retry">Retried as {link(run.retriedAs)}</li>}
        </ul>
      </div>
      {children}
    </header>
  );
}
