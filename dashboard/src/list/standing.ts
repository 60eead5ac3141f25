import type { Summary } from "runwarden";
import type { Badge } from "../ui/parts.tsx";

const OUTCOMES: { [status: string]: Badge } = {
  completed: { label: "Completed", tone: "good" },
  failed: { label: "Failed", tone: "bad" },
  aborted: { label: "Aborted", tone: "idle" },
};

/** Labels a run from its summary, which has no clocks and so cannot tell hung from dead. */
export function standing({ status, phase, warned, waitingCalls }: Summary): Badge {
  const outcome = OUTCOMES[status];
  if (outcome) return waitingCalls ? { label: `${outcome.label}, waiting`, tone: "ask" } : outcome;
  if (phase === "stopping" && waitingCalls) return { label: "Stopping, waiting", tone: "ask" };
  if (phase === "stopping") return { label: "Stopping", tone: "idle" };
  if (warned) return { label: "Warned", tone: "warn" };
  if (waitingCalls) return { label: "Waiting", tone: "ask" };
  if (phase === "queued") return { label: "Queued", tone: "idle" };
  return { label: phase === "starting" ? "Starting" : "Running", tone: "calm" };
}
