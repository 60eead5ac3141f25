import type { JSX } from "preact";
import { useCallback, useEffect, useState } from "preact/hooks";
import type { RunPage } from "runwarden";
import type { Client } from "../api/client.ts";
import { listHref } from "../browser/route.ts";
import { useNow, usePoll, useTitle } from "../ui/hooks.ts";
import { Empty, Loading, Notice, Stale } from "../ui/parts.tsx";
import { type Filter, Filters, readFilter } from "./filters.tsx";
import { RunRow } from "./row.tsx";

const interval = (): number => 3000;

export function ListPage(props: { client: Client; query: URLSearchParams }): JSX.Element {
  const { client, query } = props;
  const filter = readFilter(query);
  const cursor = query.get("cursor") ?? "";
  const search = listHref({ ...filter, cursor }).replace(/^#\/\??/, "");
  // The filter comes from the address. The coordinator checks it, and explains a bad one.
  const load = useCallback(
    () => client.listRuns(Object.fromEntries(new URLSearchParams(search))),
    [client, search],
  );
  const { value: page, error, at } = usePoll(load, interval);
  const [warnings, setWarnings] = useState<string[]>([]);
  useTitle("Runs");
  useEffect(() => {
    // An error is ignored here, because loading the list will fail too and show the reason.
    client.config().then(
      (settings) => setWarnings(settings.warnings),
      () => {},
    );
  }, [client]);

  function content(): JSX.Element {
    if (page?.runs.length) return <Table client={client} page={page} frozenAt={error && at} />;
    if (error) {
      return (
        <Empty icon="alert" tone="bad" title="The runs cannot be listed">
          <p>
            {error.message} {error.transient ? "Retrying." : <a href={listHref()}>Show all runs</a>}
          </p>
        </Empty>
      );
    }
    if (!page) return <Loading />;
    return search ? <NoMatch /> : <NoRuns />;
  }

  return (
    <>
      <h1>Runs</h1>
      {warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          {warning}
        </Notice>
      ))}
      {error && page?.runs.length ? <Stale error={error} at={at} /> : undefined}
      <Filters filter={filter} />
      <section class="card">{content()}</section>
      <Pager filter={filter} first={!cursor} next={page?.cursor} />
    </>
  );
}

function Table(props: { client: Client; page: RunPage; frozenAt?: number }): JSX.Element {
  const now = useNow();
  return (
    <table class="runs">
      <thead>
        <tr>
          <th class="state">Status</th>
          <th class="what">Run</th>
          <th class="phase">Phase</th>
          <th class="age">Age</th>
          <th class="activity">Last activity</th>
        </tr>
      </thead>
      <tbody>
        {props.page.runs.map((run) => (
          <RunRow key={run.runId} client={props.client} summary={run} now={props.frozenAt ?? now} />
        ))}
      </tbody>
    </table>
  );
}

function Pager(props: { filter: Filter; first: boolean; next?: string | null }): JSX.Element {
  const { filter, first, next } = props;
  return (
    <nav class="buttons" aria-label="Pages">
      {!first && (
        <a class="button" href={listHref(filter)}>
          Newest
        </a>
      )}
      {next && (
        <a class="button" href={listHref({ ...filter, cursor: next })}>
          Older
        </a>
      )}
    </nav>
  );
}

function NoMatch(): JSX.Element {
  return (
    <Empty icon="check" title="No run matches">
      <p>
        <a href={listHref()}>Show all runs</a>
      </p>
    </Empty>
  );
}

function NoRuns(): JSX.Element {
  const url = new URL("runs", location.href);
  return (
    <Empty icon="pulse" title="No runs yet">
      <p>Create one, and it will appear here.</p>
      <pre>{`curl -X POST ${url} \\\n  -H "Authorization: Bearer $API_KEY"`}</pre>
    </Empty>
  );
}
