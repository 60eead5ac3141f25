import type { JSX } from "preact";
import type { Phase } from "runwarden";
import { listHref } from "../browser/route.ts";
import { visible } from "../model/format.ts";
import { Icon } from "../ui/icon.tsx";
import type { Filter } from "./filter.ts";

const TABS: [string, Filter][] = [
  ["All", {}],
  ["Warned", { warned: "true" }],
  ["Waiting", { waiting: "true" }],
  ["Running", { status: "running" }],
  ["Completed", { status: "completed" }],
  ["Failed", { status: "failed" }],
  ["Aborted", { status: "aborted" }],
];

const PHASES: Phase[] = ["queued", "starting", "active", "stopping", "ended"];

export function Filters({ filter }: { filter: Filter }): JSX.Element {
  const changed = (changes: Filter): string => listHref({ ...filter, cursor: "", ...changes });
  const { status, warned, waiting } = filter;

  const chip = (name: "owner" | "threadId", label: string): JSX.Element | undefined => {
    const value = filter[name];
    if (!value) return undefined;
    return (
      <a class="button chosen" href={changed({ [name]: "" })} title="Remove this filter">
        <span>
          <span class="muted">{label}</span> {visible(value)}
        </span>
        <Icon name="cross" />
      </a>
    );
  };

  return (
    <div class="filters">
      <nav class="tabs" aria-label="Status">
        {TABS.map(([label, tab]) => (
          <a
            key={label}
            href={changed({ status: "", warned: "", waiting: "", ...tab })}
            aria-current={tab.status === status && tab.warned === warned && tab.waiting === waiting}
          >
            {label}
          </a>
        ))}
      </nav>
      {chip("owner", "Owner")}
      {chip("threadId", "Thread")}
      <select
        aria-label="Phase"
        value={filter.phase ?? ""}
        onChange={(event) => location.assign(changed({ phase: event.currentTarget.value }))}
      >
        <option value="">Any phase</option>
        {PHASES.map((phase) => (
          <option key={phase}>{phase}</option>
        ))}
      </select>
    </div>
  );
}
