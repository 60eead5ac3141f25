import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { RunwardenError } from "runwarden";
import { asApiError, type Client } from "../api/client.ts";
import { runHref } from "../browser/route.ts";
import { HOUR, MINUTE, span } from "../model/format.ts";
import { countdown, limit, type Moment, raised } from "../model/liveness.ts";
import { Dialog } from "../ui/form.tsx";
import { Icon } from "../ui/icon.tsx";
import { Notice } from "../ui/parts.tsx";

/** What the page needs in order to change a run. It is absent for a viewer, who may only read. */
export interface Steering {
  client: Client;
  runId: string;
  onChange: () => void;
}

type Props = Steering & { moment: Moment };
type DialogProps = Props & { onClose: () => void };

export function Actions(props: Props): JSX.Element {
  const [open, setOpen] = useState<"share" | "extend" | "cancel">();
  const { run } = props.moment;
  const live = run.status === "running";
  const dialog = { ...props, onClose: () => setOpen(undefined) };
  return (
    <div class="buttons">
      <button type="button" onClick={() => setOpen("share")}>
        <Icon name="link" /> Share
      </button>
      {live && run.phase !== "stopping" && (
        <button
          type="button"
          class={run.watchdog.warned ? "primary" : undefined}
          onClick={() => setOpen("extend")}
        >
          <Icon name="clock" /> Extend
        </button>
      )}
      {run.bridge.state !== "closed" && (
        <button type="button" onClick={() => setOpen("cancel")}>
          <Icon name="stop" /> {live ? "Cancel" : "Stop agent"}
        </button>
      )}
      {open === "share" && <Share {...dialog} />}
      {open === "extend" && <Extend {...dialog} />}
      {open === "cancel" && <Cancel {...dialog} />}
    </div>
  );
}

const CLOCKS = {
  stall: "silence with nothing open",
  tool: "silence with work open",
  heartbeat: "no contact at all",
  connect: "until first contact",
  run: "the whole run",
  answer: "a call that waits",
  hostTool: "a host tool that runs",
};

const EXTENSIONS = [5 * MINUTE, 15 * MINUTE, HOUR, 4 * HOUR, Infinity];

function Extend({ client, runId, moment, onChange, onClose }: DialogProps): JSX.Element {
  const names = Object.keys(CLOCKS) as (keyof typeof CLOCKS)[];
  const [name, setName] = useState(() => {
    const due = countdown(moment)?.clock ?? (moment.run.waitingCalls > 0 && "answer");
    return names.find((name) => name === due) ?? "stall";
  });
  const submit = (data: FormData): Promise<void> => {
    const timeouts = { [name]: raised(moment, name, Number(data.get("by"))) };
    return client.run(runId).patch({ timeouts }).then(onChange);
  };
  return (
    <Dialog title="Give the run more time" action="Extend" onSubmit={submit} onClose={onClose}>
      <label class="field">
        Limit
        <select
          value={name}
          onChange={(event) => setName(event.currentTarget.value as typeof name)}
        >
          {names.map((name) => {
            const current = limit(moment.run, name);
            return (
              <option key={name} value={name}>
                {`${name}: ${CLOCKS[name]} (${current === Infinity ? "none" : span(current)})`}
              </option>
            );
          })}
        </select>
      </label>
      <fieldset class="field">
        <legend>Add</legend>
        <div class="tabs">
          {EXTENSIONS.map((by) => (
            <label key={by}>
              <input type="radio" name="by" value={by} defaultChecked={by === 15 * MINUTE} />
              {by === Infinity ? "No limit" : span(by)}
            </label>
          ))}
        </div>
      </fieldset>
    </Dialog>
  );
}

function Cancel({ client, runId, moment: { run }, onChange, onClose }: DialogProps): JSX.Element {
  const live = run.status === "running";
  const submit = (data: FormData): Promise<void> => {
    const reason = String(data.get("reason")).trim() || undefined;
    return client
      .run(runId)
      .cancel({ reason, force: data.has("force") })
      .then(onChange);
  };
  return (
    <Dialog
      title={live ? "Cancel this run?" : "Stop this run's agent?"}
      action={live ? "Cancel run" : "Stop agent"}
      danger
      onSubmit={submit}
      onClose={onClose}
    >
      <p class="muted">
        The agent is asked to stop, and has {run.timeouts.grace} to finish. Its tools work until
        then. {!live && "The run's outcome stays as it is."}
      </p>
      <Reason />
      <label class="check">
        <input name="force" type="checkbox" /> Force: close the bridge and the log now
      </label>
    </Dialog>
  );
}

export function Reason(): JSX.Element {
  return (
    <label class="field">
      Reason, for the agent (optional)
      <input name="reason" type="text" autocomplete="off" />
    </label>
  );
}

function Share({ client, runId, onClose }: DialogProps): JSX.Element {
  const [link, setLink] = useState("");
  const [error, setError] = useState<string>();
  useEffect(() => {
    client
      .run(runId)
      .viewerToken()
      .then(
        (token) => setLink(new URL(runHref(runId, token), location.href).href),
        (error) => setError(asApiError(error).message),
      );
  }, [client, runId]);
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(link);
    } catch {
      throw new RunwardenError(0, {
        code: "not_copied",
        error: "The browser would not copy it. Select the link and copy it yourself.",
      });
    }
  };
  return (
    <Dialog title="Share this run" action="Copy link" onSubmit={copy} onClose={onClose}>
      <p class="muted">
        Anyone with this link can read this run's record, log and calls until it is deleted. They
        can change nothing.
      </p>
      <label class="field">
        Read-only link
        <input
          type="text"
          readOnly
          value={link}
          onFocus={(event) => event.currentTarget.select()}
        />
      </label>
      {error && <Notice tone="bad">{error}</Notice>}
    </Dialog>
  );
}
