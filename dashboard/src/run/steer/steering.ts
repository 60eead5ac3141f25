// Sends a change to a run, and sees to it that the person learns how it went.
import { useState } from "preact/hooks";
import type { RunRecord, RunwardenError } from "runwarden";
import { asApiError, type Client } from "../../api/client.ts";
import { runName, SECOND, shorten, visible } from "../../model/format.ts";
import type { Moment } from "../../model/liveness.ts";
import { type Report, showResult } from "../../ui/results.tsx";

/** What the page needs in order to change a run. It is absent for a viewer, who may only read. */
export interface Steering {
  client: Client;
  runId: string;
  onChange: () => void;
}

export type SteeringProps = Steering & { moment: Moment };
export type DialogProps = SteeringProps & { onClose: () => void };

export interface Action {
  /** The subject of the sentences about it, as in "The extension". */
  name: string;
  /** A later action with the same id replaces this one's result. */
  id: string;
  send: () => Promise<Report>;
  /** Learns what happened after the reply was lost. It is repeated until it gets through. */
  findOut: () => Promise<Report>;
  /** Its success is plain to see on the page, and needs only to be read out. */
  isEvident?: boolean;
}

const FIND_OUT_INTERVAL = SECOND;

export const good = (text: string): Report => ({ tone: "good", text });
export const bad = (text: string): Report => ({ tone: "bad", text });

/** A 5xx can come from a proxy, or from an object that was reset just after it had committed. */
export function mayHaveArrived({ status }: RunwardenError): boolean {
  return status === 0 || status === 408 || status >= 500;
}

export function refusal(name: string, error: RunwardenError): Report {
  return bad(`${name} was refused: ${reasonOf(error)}`);
}

function reasonOf({ message }: RunwardenError): string {
  return visible(shorten(message, 400)).replace(/\.?$/, ".");
}

/** Goes on after its dialog or page has gone. It gives whether the action took effect. */
export async function perform(
  { client, runId, onChange }: Steering,
  run: RunRecord,
  action: Action,
  onReport: (report: Report) => void,
): Promise<boolean> {
  const show = (report: Report): void => {
    if (client.isClosed) return;
    const unseen = action.isEvident && report.tone === "good";
    showResult(`${runId} ${action.id}`, {
      ...report,
      runId,
      runName: shorten(runName(run), 40),
      unseen,
    });
    onReport(report);
  };
  const report = await action.send().catch((cause) => {
    const error = asApiError(cause);
    if (!mayHaveArrived(error)) return refusal(action.name, error);
    const text = `${action.name} may or may not have arrived. ${reasonOf(error)} Finding out…`;
    show({ tone: "warn", text });
    return keepAsking(client, action);
  });
  show(report);
  onChange();
  return report.tone === "good";
}

async function keepAsking(client: Client, { name, findOut }: Action): Promise<Report> {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, FIND_OUT_INTERVAL));
    try {
      return await findOut();
    } catch (cause) {
      const error = asApiError(cause);
      if (error.transient && !client.isClosed) continue;
      return bad(
        `${name} may or may not have arrived, and the page cannot tell: ${reasonOf(error)}`,
      );
    }
  }
}

let forms = 0;

/** For a form. `report` is any trouble with its last action, to show beside its fields. */
export function useAction(props: SteeringProps): {
  report?: Report;
  act: (action: Omit<Action, "id">) => Promise<boolean>;
} {
  const [id] = useState(() => `form ${++forms}`);
  const [report, setReport] = useState<Report>();
  return {
    report: report?.tone === "good" ? undefined : report,
    act(action) {
      setReport(undefined);
      return perform(props, props.moment.run, { ...action, id }, setReport);
    },
  };
}
