import type { JSX } from "preact";
import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import type { Summary } from "runwarden";
import type { Client } from "../api/client.ts";
import { runHref } from "../browser/route.ts";
import { dateAndTime, shorten, span, visible } from "../model/format.ts";
import { sentence, standing, verdict } from "../model/liveness.ts";
import { usePoll } from "../ui/hooks.ts";
import { Pill } from "../ui/parts.tsx";

const interval = (): number => 5000;

export function RunRow(props: { client: Client; summary: Summary; now: number }): JSX.Element {
  const { client, summary, now } = props;
  const { runId, threadId, startedAt } = summary;
  const row = useRef<HTMLTableRowElement>(null);
  const [onScreen, setOnScreen] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) =>
      setOnScreen(entries.at(-1)?.isIntersecting ?? false),
    );
    if (row.current) observer.observe(row.current);
    return () => observer.disconnect();
  }, []);

  // The list comes from the index, which is not updated for each event. So a live run's last
  // activity has to be read from its record.
  const live = summary.status === "running";
  const load = useCallback(async () => {
    const run = await client.run(runId).record();
    // A running call pauses the `stall` and `tool` clocks. While the record names the `heartbeat`
    // clock it does not show that pause, so the running calls are read as well.
    const hidden = run.watchdog.clock === "heartbeat" && run.waitingCalls === 0;
    return { run, unanswered: hidden ? await client.unansweredCalls(runId, ["running"]) : [] };
  }, [client, runId]);
  const { value, refresh } = usePoll(live && onScreen ? load : undefined, interval);
  useEffect(refresh, [summary.phase, summary.warned, summary.waitingCalls]);

  const moment = live && value ? { ...value, now } : undefined;
  const state = moment ? verdict(moment) : standing(summary);
  const { phase, updatedAt, error } = moment?.run ?? summary;
  const urgent = phase !== "ended" && ["ask", "warn", "bad"].includes(state.tone);
  const why = error ? `${error.code}: ${error.message}` : moment && sentence(moment);
  return (
    <tr ref={row} data-tone={state.tone} class={urgent ? "urgent" : undefined}>
      <td class="state">
        <Pill {...state} />
      </td>
      <td class="what">
        <a href={runHref(runId)}>
          <strong>{visible(threadId)}</strong> <code title={runId}>{runId.slice(-8)}</code>
        </a>
        {why && <p>{visible(shorten(why, 300))}</p>}
      </td>
      <td class="phase">{phase}</td>
      <td class="age" title={dateAndTime(startedAt)}>
        {span(now - startedAt)}
      </td>
      <td class="activity">{live && !moment ? "…" : `${span(now - updatedAt)} ago`}</td>
    </tr>
  );
}
