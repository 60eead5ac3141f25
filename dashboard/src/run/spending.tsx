import type { JSX } from "preact";
import type { RunRecord } from "runwarden";
import { count, dollars, shorten, visible } from "../model/format.ts";
import { type ModelUsage, percentOf, usageByModel } from "../model/usage.ts";

const MOST_MODELS = 8;
/** The coordinator warns a run at this share of its budget. */
const WARNED_PERCENT = 80;

const grouped = (tokens: number): string => tokens.toLocaleString("en");

/** What a run has used, against its budget. */
export function Spending({ run }: { run: RunRecord }): JSX.Element {
  const models = usageByModel(run.usage);
  const tokens = models.length > 0 ? models.reduce((sum, { total }) => sum + total, 0) : undefined;
  return (
    <section aria-label="Usage">
      <h2>Usage</h2>
      <Meter name="Tokens" used={tokens} limit={run.budget?.tokens} format={grouped} />
      <Meter name="Cost" used={run.costUsd} limit={run.budget?.usd} format={dollars} />
      {models.slice(0, MOST_MODELS).map((usage, index) => (
        <Model key={index} {...usage} />
      ))}
      {models.length > MOST_MODELS && (
        <p class="muted">The total includes {count(models.length - MOST_MODELS, "more model")}.</p>
      )}
    </section>
  );
}

interface MeterProps {
  name: string;
  used?: number;
  limit?: number | null;
  format: (amount: number) => string;
}

function Meter({ name, used, limit, format }: MeterProps): JSX.Element {
  const percent = limit ? percentOf(used ?? 0, limit) : 0;
  const tone = percent >= 100 ? "bad" : percent >= WARNED_PERCENT ? "warn" : "good";
  const share = used === undefined ? "" : ` (${percent}%)`;
  return (
    <div class="spent" data-tone={tone}>
      <span class="muted">{name}</span>{" "}
      <span>
        {used === undefined ? <span class="muted">not reported</span> : <b>{format(used)}</b>}
        {limit ? <span class="muted">{` of ${format(limit)}${share}`}</span> : null}
      </span>
      {limit ? (
        <meter aria-label={`${name} against the budget`} value={used ?? 0} max={limit} />
      ) : null}
    </div>
  );
}

function Model({ model, total, kinds }: ModelUsage): JSX.Element {
  return (
    <table class="model-usage">
      <tbody>
        <tr>
          <th scope="row">{visible(shorten(model, 80)) || "Unnamed model"}</th>
          <td>{grouped(total)}</td>
        </tr>
        {kinds.map(({ name, isPart, tokens }) => (
          <tr key={name} class={isPart ? "part" : undefined}>
            <th scope="row">{name}</th>
            <td>{grouped(tokens)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
