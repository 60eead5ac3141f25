// What stands in place of the rows, or below them.
import type { JSX } from "preact";
import type { RunwardenError } from "runwarden";
import { listHref } from "../browser/route.ts";
import { mayPass } from "../ui/hooks.ts";
import { Empty } from "../ui/parts.tsx";
import type { Filter } from "./filter.ts";
import { unquoted } from "./reference.ts";
import { RECENT_RUNS } from "./search.ts";

export function NotListed({ error }: { error?: RunwardenError }): JSX.Element {
  if (!error || mayPass(error)) return <Empty icon="clock" title="Waiting for the coordinator" />;
  return (
    <Empty icon="alert" tone="bad" title="The runs cannot be listed">
      <p>
        {error.message} <a href={listHref()}>Show all runs</a>
      </p>
    </Empty>
  );
}

export function NoMatch(): JSX.Element {
  return (
    <Empty icon="check" title="No run matches">
      <p>
        <a href={listHref()}>Show all runs</a>
      </p>
    </Empty>
  );
}

export function SearchNote({ text, hasMore }: { text: string; hasMore: boolean }): JSX.Element {
  const name = unquoted(text);
  return (
    <p class="muted search-note">
      {hasMore && (
        <>
          More runs match than are shown. List all of the{" "}
          <a href={listHref({ threadId: name })}>thread</a> or the{" "}
          <a href={listHref({ owner: name })}>owner</a> of this name.{" "}
        </>
      )}
      A short id, a title or a part of a name is looked for in the newest{" "}
      {RECENT_RUNS.toLocaleString("en")} runs. For an older run, give its whole id, a link, or its
      exact thread or owner.
    </p>
  );
}

export function Pager({ filter, next }: { filter: Filter; next?: string | null }): JSX.Element {
  const toTop = (): void => scrollTo(0, 0);
  return (
    <nav class="buttons" aria-label="Pages">
      {filter.cursor && (
        <a class="button" href={listHref({ ...filter, cursor: "" })} onClick={toTop}>
          Newest
        </a>
      )}
      {next && (
        <a class="button" href={listHref({ ...filter, cursor: next })} onClick={toTop}>
          Older
        </a>
      )}
    </nav>
  );
}
