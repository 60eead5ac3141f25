import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import type { RunRecord, Summary } from "runwarden";
import type { Client } from "../api/client.ts";
import { runHref } from "../browser/route.ts";
import { dateAndTime, dollars, runName, shorten, shortId, span, visible } from "../model/format.ts";
import type { Tone } from "../model/liveness.ts";
import type { Polled } from "../ui/hooks.ts";
import { type Badge, Pill } from "../ui/parts.tsx";
import { standing } from "./standing.ts";
import { canChange, useRecord } from "./use-runs.ts";

interface Report extends Badge {
  detail?: string;
  /** It is absent where the page does not know it. */
  activityAt?: number;
}

function report(summary: Summary, { value, error, silentFor }: Polled<RunRecord>): Report {
  if (error?.status === 404) return { label: "Deleted", tone: "idle" };
  if (silentFor) {
    const detail = `No news from the coordinator for ${span(silentFor)}. This says nothing about the agent.`;
    const needsPerson = summary.warned || summary.waitingCalls > 0;
    return needsPerson
      ? { ...standing(summary), detail }
      : { label: "No news", tone: "idle", detail };
  }
  if (value?.verdict) {
    const { label, level, text } = value.verdict;
    return { label, tone: level as Tone, detail: text, activityAt: value.updatedAt };
  }
  return {
    ...standing(summary),
    detail: summary.error && `${summary.error.code}: ${summary.error.message}`,
    activityAt: summary.status === "running" ? undefined : summary.updatedAt,
  };
}

/** A verdict ends with its countdown, so where room is short an earlier clause is cut. */
function Detail({ text }: { text: string }): JSX.Element {
  const last = text.lastIndexOf("; ") + 1;
  return (
    <p class={last ? "clauses" : undefined}>
      {last > 0 && <span>{text.slice(0, last)}</span>}
      <span>{text.slice(last)}</span>
    </p>
  );
}

export interface RowContext {
  client: Client;
  /** The coordinator's time when the list was read. */
  now: number;
  ownerHref: (owner: string) => string;
}

export function RunRow(props: RowContext & { summary: Summary }): JSX.Element {
  const { client, summary, ownerHref } = props;
  const { runId, threadId, title, owner, startedAt } = summary;
  const row = useRef<HTMLTableRowElement>(null);
  const record = useRecord(client, summary, row);
  const { label, tone, detail, activityAt } = report(summary, record);
  const now = record.value?.verdict?.at ?? props.now;
  const { costUsd } = record.value ?? summary;
  const urgent = canChange(summary) && ["ask", "warn", "bad"].includes(tone);
  const second = detail ?? (title && threadId);
  return (
    <tr ref={row} data-run={runId} data-tone={tone} class={urgent ? "urgent" : undefined}>
      <td class="state">
        <Pill label={label} tone={tone} />
      </td>
      <td class="what">
        <a href={runHref(runId)}>
          <strong>{runName(summary)}</strong> <code>{shortId(runId)}</code>
        </a>
        {second && <Detail text={visible(shorten(second, 300))} />}
      </td>
      <td class="owner">
        {owner && (
          <a href={ownerHref(owner)} title={`Show the runs of ${visible(owner)}`}>
            {visible(owner)}
          </a>
        )}
      </td>
      <td class="cost">{typeof costUsd === "number" && dollars(costUsd)}</td>
      <td class="age" title={dateAndTime(startedAt)}>
        {span(now - startedAt)}
      </td>
      <td class="activity">{activityAt !== undefined && `${span(now - activityAt)} ago`}</td>
    </tr>
  );
}
