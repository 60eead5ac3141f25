import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Phase } from "runwarden";
import { listHref } from "../browser/route.ts";

/** The parameters of `GET /runs`. An empty one does not filter. */
export type Filter = { status: string; waiting: string; phase: string; threadId: string };

const TABS = [
  { label: "All", status: "", waiting: "" },
  { label: "Running", status: "running", waiting: "" },
  { label: "Waiting", status: "", waiting: "true" },
  { label: "Completed", status: "completed", waiting: "" },
  { label: "Failed", status: "failed", waiting: "" },
  { label: "Aborted", status: "aborted", waiting: "" },
];

const PHASES: Phase[] = ["queued", "starting", "active", "stopping", "ended"];

export function readFilter(query: URLSearchParams): Filter {
  const get = (name: keyof Filter): string => query.get(name) ?? "";
  return {
    status: get("status"),
    waiting: get("waiting"),
    phase: get("phase"),
    threadId: get("threadId"),
  };
}

export function Filters({ filter }: { filter: Filter }): JSX.Element {
  const change = (changes: Partial<Filter>): void => {
    location.hash = listHref({ ...filter, ...changes });
  };
  return (
    <div class="filters">
      <nav class="tabs" aria-label="Status">
        {TABS.map(({ label, status, waiting }) => (
          <a
            key={label}
            href={listHref({ ...filter, status, waiting })}
            aria-current={status === filter.status && waiting === filter.waiting}
          >
            {label}
          </a>
        ))}
      </nav>
      <select
        aria-label="Phase"
        value={filter.phase}
        onChange={(event) => change({ phase: event.currentTarget.value })}
      >
        <option value="">Any phase</option>
        {PHASES.map((phase) => (
          <option key={phase}>{phase}</option>
        ))}
      </select>
      <ThreadFilter value={filter.threadId} onChange={(threadId) => change({ threadId })} />
    </div>
  );
}

/** The input is uncontrolled, so that a refresh of the list does not replace half-typed text. */
function ThreadFilter(props: { value: string; onChange: (value: string) => void }): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    if (input.current) input.current.value = props.value;
  }, [props.value]);
  return (
    <input
      ref={input}
      type="search"
      aria-label="Thread"
      placeholder="Thread id"
      onChange={(event) => props.onChange(event.currentTarget.value)}
      onInput={(event) => event.currentTarget.value || props.onChange("")}
    />
  );
}
