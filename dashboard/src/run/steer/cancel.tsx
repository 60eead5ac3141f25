import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { RunRecord } from "runwarden";
import { asApiError } from "../../api/client.ts";
import { runHref } from "../../browser/route.ts";
import { Dialog } from "../../ui/form.tsx";
import type { Report } from "../../ui/results.tsx";
import { Reason, reasonIn } from "./reason.tsx";
import { bad, type DialogProps, good, useAction } from "./steering.ts";

/** Why cancelling would now do something else than when the dialog was opened. */
function changeSince(seen: RunRecord, run: RunRecord): string | undefined {
  if (run.retriedAs !== seen.retriedAs) return "The run has meanwhile failed, and been retried.";
  if (run.status !== seen.status) return `The run has meanwhile ended as ${run.status}.`;
  if (run.bridge.state === "closed" && !run.retriedAs) return "The agent has meanwhile gone.";
  return undefined;
}

function effect(seen: RunRecord, run: RunRecord): Report {
  if (run.status === "running")
    return good("The run is cancelled, and its agent is asked to stop.");
  if (seen.status === "running" && run.status !== "aborted") {
    const stopped = run.retriedAs ? "Its retry was cancelled" : "Its agent was asked to stop";
    return { tone: "warn", text: `The run had already ended as ${run.status}. ${stopped}.` };
  }
  if (seen.status === "running") return good("The run is aborted.");
  return good(`The agent is asked to stop${run.retriedAs ? ", and the retry is cancelled" : ""}.`);
}

export function Cancel({ onClose, ...props }: DialogProps): JSX.Element {
  const { run } = props.moment;
  // The dialog's words stay those that the person has read, whatever becomes of the run.
  const [seen] = useState(run);
  const { report, act } = useAction(props);
  const live = seen.status === "running";
  const routes = props.client.run(props.runId);

  function submit(data: FormData): Promise<boolean> {
    const force = data.has("force");
    return act({
      name: "The cancellation",
      async send() {
        // The page can be a second behind, and a cancel also hits a retry that has begun since.
        const obstacle = await routes.record().then(
          (latest) => changeSince(seen, latest),
          (error) => asApiError(error).message,
        );
        if (obstacle) return bad(`Nothing was cancelled. ${obstacle}`);
        return effect(seen, await routes.cancel({ reason: reasonIn(data), force }));
      },
      async findOut() {
        const latest = await routes.record();
        const isCancelled = latest.status === "aborted" || (latest.phase === "stopping" && !force);
        if (live && isCancelled) return effect(seen, latest);
        if (latest.status === "running") return bad("The cancellation did not arrive.");
        if (!live && !latest.retriedAs && latest.bridge.state === "closed") {
          return good("The agent's bridge is closed.");
        }
        const text = `The run has ended as ${latest.status}, and does not show whether the cancellation arrived. It is safe to repeat.`;
        return { tone: "warn", text };
      },
    });
  }

  const change = changeSince(seen, run);
  const retry = run.retriedAs && <a href={runHref(run.retriedAs)}>Open the retry</a>;
  return (
    <Dialog
      title={live ? "Cancel this run?" : "Stop this run's agent?"}
      action={live ? "Cancel run" : "Stop agent"}
      danger
      report={report}
      obstacle={
        change && (
          <>
            {change} {retry}
          </>
        )
      }
      onSubmit={submit}
      onClose={onClose}
    >
      <p class="muted">
        The agent is asked to stop, and has {seen.timeouts.grace} to finish. Its tools work until
        then. {!live && "The run's outcome stays as it is. "}
        {seen.retriedAs && <strong>This also cancels the run's retry, if that is live.</strong>}
      </p>
      <Reason />
      <label class="check">
        <input name="force" type="checkbox" /> Force: close the bridge and the log now
      </label>
    </Dialog>
  );
}
