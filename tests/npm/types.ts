// tsc checks this against the packed package. If its types were lost and became `any`, the errors
// that are expected here would go missing.
import { type RunRecord, Runwarden, webhookHandler } from "runwarden";

const runwarden = new Runwarden({ url: "http://localhost:8787", fetch });

export async function outcome(): Promise<RunRecord | undefined> {
  // @ts-expect-error: `ifBusy` has no such value.
  await runwarden.createRun({ ifBusy: "later" });
  const { runId } = await runwarden.createRun({ timeouts: { stall: "20m" } });
  for await (const frame of runwarden.run(runId).tail()) {
    // @ts-expect-error: Only the status frame has a record.
    if ("chunk" in frame) return frame.record;
    return frame.record;
  }
  return undefined;
}

export const receive = webhookHandler({ secret: "whsec_AAAA" }, (event) => {
  // @ts-expect-error: Only `run.settled` has `threadIdle`.
  if (event.type === "run.ended") return event.data.threadIdle;
  return event.type === "run.settled" && event.data.threadIdle;
});
