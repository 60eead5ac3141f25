import type { JSX } from "preact";
import { useCallback } from "preact/hooks";
import type { Client } from "../api/client.ts";
import { listHref } from "../browser/route.ts";
import { mayPass, type Polled, usePoll, useTitle } from "../ui/hooks.ts";
import { Loading, Notice, Stale } from "../ui/parts.tsx";
import { readFilter } from "./filter.ts";
import { Filters } from "./filters.tsx";
import { FirstRun } from "./first-run.tsx";
import { howManyNeed, leadingRuns, NeedsPerson } from "./needs.tsx";
import { usePlace } from "./place.ts";
import { NoMatch, NotListed, Pager, SearchNote } from "./results.tsx";
import { SearchBox } from "./search-box.tsx";
import { useClickGuard, useHeldRows, useIsPointingAtRows } from "./steady.ts";
import { RunTable } from "./table.tsx";
import { useNeeds, useResults } from "./use-runs.ts";

const once = (): number => Infinity;
const isSettled = ({ value, silentFor }: Polled<unknown>): boolean => Boolean(value || silentFor);

export function ListPage(props: { client: Client; query: URLSearchParams }): JSX.Element {
  const { client } = props;
  const filter = readFilter(props.query);
  const href = listHref(filter);
  const needs = useNeeds(client);
  const results = useResults(client, filter);
  const settings = usePoll(
    useCallback((signal: AbortSignal) => client.config({ signal }), [client]),
    once,
  );
  const page = results.value;
  const needing = needs.value && howManyNeed(needs.value);
  useTitle(needs.silentFor ? "No news · Runs" : needing ? `(${needing}) Runs` : "Runs");

  // The rows wait for what stands above them, which would otherwise push them down.
  const isTopLoaded = isSettled(needs) && isSettled(settings);
  const hold = useIsPointingAtRows();
  const leading = useHeldRows(
    needs.value && !filter.q ? leadingRuns(needs.value) : undefined,
    hold,
  );
  const listed = useHeldRows(page?.runs, hold);
  useClickGuard();
  usePlace(href, isTopLoaded && page !== undefined);

  function content(): JSX.Element {
    if (!page) return results.silentFor ? <NotListed error={results.error} /> : <Loading />;
    if (listed.runs.length === 0) {
      return href === listHref() ? <FirstRun settings={settings.value} /> : <NoMatch />;
    }
    const ownerHref = (owner: string): string => listHref({ ...filter, q: "", cursor: "", owner });
    return <RunTable client={client} runs={listed.runs} now={page.now} ownerHref={ownerHref} />;
  }

  // A refused filter is explained in place of the rows, and is no outage.
  const silent = [
    { ...results, at: page?.now },
    { ...needs, at: needs.value?.warned.now },
  ].find(({ silentFor, error }) => silentFor && (!error || mayPass(error)));

  return (
    <>
      <header class="list-head">
        <h1>Runs</h1>
        <SearchBox client={client} text={filter.q ?? ""} />
      </header>
      {settings.value?.warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          {warning}
        </Notice>
      ))}
      {isTopLoaded ? (
        <>
          <NeedsPerson needs={needs.value} isStale={!!needs.silentFor} shown={leading.runs.length}>
            {needs.value && leading.runs.length > 0 && (
              <RunTable
                client={client}
                runs={leading.runs}
                now={needs.value.warned.now}
                ownerHref={(owner) => listHref({ owner })}
              />
            )}
          </NeedsPerson>
          <Filters filter={filter} />
          <section class="card results" aria-label="Runs" tabIndex={-1}>
            {content()}
          </section>
          {filter.q && page && "hasMore" in page && (
            <SearchNote text={filter.q} hasMore={page.hasMore} />
          )}
          <Pager filter={filter} next={page?.cursor} />
        </>
      ) : (
        <Loading />
      )}
      <div class="list-news">
        {silent && <Stale error={silent.error} silentFor={silent.silentFor} at={silent.at} />}
        {(leading.isBehind || listed.isBehind) && (
          <p class="held">The list has changed. It holds still while you point at it.</p>
        )}
      </div>
    </>
  );
}
