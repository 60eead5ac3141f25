import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { RunRecord, Timeouts } from "runwarden";
import { millis, span } from "../../model/format.ts";
import type { Moment } from "../../model/liveness.ts";
import { Dialog } from "../../ui/form.tsx";
import { bad, type DialogProps, good, useAction } from "./steering.ts";

const LIMITS = {
  stall: "silence with nothing open",
  tool: "silence with work open",
  heartbeat: "no contact at all",
  connect: "until first contact",
  run: "the run's length",
  answer: "a call that waits",
  hostTool: "a host tool that runs",
};

type LimitName = keyof typeof LIMITS;

const AMOUNTS = ["5m", "15m", "1h", "4h", "none"];

const shown = (limit: string): string => {
  if (limit === "none") return limit;
  return millis(limit) < 1000 ? limit : span(millis(limit));
};

/** A heartbeat's clock always runs, but a run whose call waits is not about to fail by it. */
function onlyACallWaits({ run: { waitingCalls, watchdog }, verdict }: Moment): boolean {
  return waitingCalls > 0 && !watchdog.warned && verdict.state !== "unheard";
}

/** Each limit that differs, and each rule whose warning has gone or moved. */
function changes(before: RunRecord, after: RunRecord): string[] {
  const names = Object.keys(after.timeouts) as (keyof Timeouts)[];
  const raised = names.filter((name) => before.timeouts[name] !== after.timeouts[name]);
  const stands = (code: string, deadline: unknown): boolean | undefined =>
    after.watchdog.rules?.some((rule) => rule.code === code && rule.deadline === deadline);
  const lifted = (before.watchdog.rules ?? []).filter((rule) => !stands(rule.code, rule.deadline));
  return [
    ...raised.map(
      (name) => `${name} from ${shown(before.timeouts[name])} to ${shown(after.timeouts[name])}`,
    ),
    ...lifted.map(({ code }) => `the rule ${code}`),
  ];
}

export function Extend({ onClose, ...props }: DialogProps): JSX.Element {
  const { run } = props.moment;
  const { report, act } = useAction(props);
  const [limit, setLimit] = useState<LimitName | "">(onlyACallWaits(props.moment) ? "answer" : "");
  const routes = props.client.run(props.runId);

  function submit(data: FormData): Promise<boolean> {
    const by = String(data.get("by"));
    const amount = by === "none" ? "without limit" : `by ${by}`;
    return act({
      name: "The extension",
      async send() {
        const changed = changes(
          run,
          await routes.patch({ extend: { by, limit: limit || undefined } }),
        );
        return changed.length > 0
          ? good(`Extended ${amount}: ${changed.join(", ")}.`)
          : good(`Extended ${amount}. None of the run's limits had to change.`);
      },
      // It is not sent again, since a second extension would add to the first.
      async findOut() {
        const changed = changes(run, await routes.record());
        return changed.length > 0
          ? good(`The run was extended: ${changed.join(", ")}.`)
          : bad("The extension did not arrive: the run's limits are as they were.");
      },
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
          {(Object.keys(LIMITS) as LimitName[]).map((name) => (
            <option key={name} value={name}>
              {`${name}: ${LIMITS[name]} (${shown(run.timeouts[name])})`}
            </option>
          ))}
        </select>
      </label>
      <p class="muted">
        {limit
          ? "Only this limit is raised. The others go on counting."
          : "Every clock and rule that would warn sooner gains this time."}
      </p>
    </Dialog>
  );
}
