import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { RunRecord, Timeouts } from "runwarden";
import { millis, span } from "../../model/format.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Moment } from "../../model/liveness.ts";
import { Dialog } from "../../ui/form.tsx";
import type { Report } from "../../ui/results.tsx";
import { bad, type DialogProps, good, useAction } from "./steering.ts";

const EXTENSIBLE = ["stall", "tool", "heartbeat", "connect", "run", "answer", "hostTool"] as const;

type LimitName = (typeof EXTENSIBLE)[number];

const AMOUNTS = ["5m", "15m", "1h", "4h", "none"];

const shown = (limit: string): string => {
  if (limit === "none") return limit;
  return millis(limit) < 1000 ? limit : span(millis(limit));
};

function raisedLimits(before: RunRecord, after: RunRecord): string[] {
  const names = Object.keys(after.timeouts) as (keyof Timeouts)[];
  return names
    .filter((name) => before.timeouts[name] !== after.timeouts[name])
    .map(
      (name) => `${name} from ${shown(before.timeouts[name])} to ${shown(after.timeouts[name])}`,
    );
}

/** Judges an extension whose reply was lost, by the run's record before and after it. */
function outcome({ run, verdict }: Moment, after: RunRecord, limit: string): Report {
  const raised = raisedLimits(run, after);
  if (raised.length > 0) return good(`The run was extended: ${raised.join(", ")}.`);
  // A rule is held off without any change of a limit, and its warning can also go by itself.
  if (!limit && verdict.next?.clock === "custom") {
    const text = "The page cannot tell whether the extension arrived. Check the run's countdown.";
    return { tone: "warn", text };
  }
  return bad("The extension did not arrive: the run's limits are as they were.");
}

export function Extend({ onClose, ...props }: DialogProps): JSX.Element {
  const { run } = props.moment;
  const { report, act } = useAction(props);
  const [limit, setLimit] = useState<LimitName | "">("");
  const routes = props.client.run(props.runId);

  function submit(data: FormData): Promise<boolean> {
    const by = String(data.get("by"));
    const amount = by === "none" ? "without limit" : `by ${by}`;
    return act({
      name: "The extension",
      async send() {
        const extend = { by, limit: limit || undefined };
        const raised = raisedLimits(run, await routes.patch({ extend }));
        return raised.length > 0
          ? good(`Extended ${amount}: ${raised.join(", ")}.`)
          : good(`Extended ${amount}. None of the run's limits had to change.`);
      },
      // It is not sent again, since a second extension would add to the first.
      findOut: async () => outcome(props.moment, await routes.record(), limit),
    });
  }

  const isOver = run.phase === "stopping" || run.phase === "ended";
  return (
    <Dialog
      title="Give the run more time"
      action="Extend"
      report={report}
      obstacle={isOver && `The run ${run.phase === "ended" ? "has ended" : "is stopping"}.`}
      onSubmit={submit}
      onClose={onClose}
    >
      <fieldset class="field">
        <legend>Add</legend>
        <div class="tabs">
          {AMOUNTS.map((by) => (
            <label key={by}>
              <input
                type="radio"
                name="by"
                value={by}
                defaultChecked={by === "15m"}
                autofocus={by === "15m"}
              />
              {by === "none" ? "No limit" : by}
            </label>
          ))}
        </div>
      </fieldset>
      <label class="field">
        To
        <select
          value={limit}
          onChange={(event) => setLimit(event.currentTarget.value as LimitName)}
        >
          <option value="">The whole run</option>
          {EXTENSIBLE.map((name) => (
            <option key={name} value={name}>
              {`${name}: ${LIMITS[name]} (${shown(run.timeouts[name])})`}
            </option>
          ))}
        </select>
      </label>
      <p class="muted">
        {limit
          ? "Only this limit is raised. The others go on counting."
          : "Every clock, rule and waiting call that would run out sooner gains this time."}
      </p>
    </Dialog>
  );
}
