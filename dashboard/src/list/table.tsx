import type { JSX } from "preact";
import type { Summary } from "runwarden";
import { type RowContext, RunRow } from "./row.tsx";

export function RunTable({ runs, ...context }: RowContext & { runs: Summary[] }): JSX.Element {
  return (
    <table class="runs">
      <thead>
        <tr>
          <th class="state">Status</th>
          <th class="what">Run</th>
          <th class="owner">Owner</th>
          <th class="cost">Cost</th>
          <th class="age">Age</th>
          <th class="activity">Last activity</th>
        </tr>
      </thead>
      <tbody>
        {runs.map((run) => (
          <RunRow key={run.runId} summary={run} {...context} />
        ))}
      </tbody>
    </table>
  );
}
