import type { Answer, RunRecord } from "runwarden";
import { readCalls } from "../../api/calls.ts";
import { asApiError } from "../../api/client.ts";
import { nameOf, outcomeOf, ownOutcome, type Request, tell } from "../../model/requests.ts";
import type { Report } from "../../ui/results.tsx";
import { bad, good, perform, type Steering } from "./steering.ts";
import type { Update } from "./use-requests.ts";

/** Answers one request, and gives whether that answer counted. */
export async function answerRequest(
  steering: Steering,
  run: RunRecord,
  request: Request,
  answer: Answer,
  update: Update,
  onReport: (report: Report) => void,
): Promise<boolean> {
  const { client, runId } = steering;
  const { key, call } = request;
  const noun =
    answer.approve === undefined ? "answer to" : answer.approve ? "approval of" : "denial of";
  const name = `Your ${noun} ${nameOf(call)}`;

  async function readOutcome(unconfirmed?: Answer) {
    const now = (await readCalls(client, runId, [call.callId])).get(call.callId);
    const outcome = now && outcomeOf({ ...request, unconfirmed }, now);
    update(key, { outcome, unconfirmed });
    return outcome;
  }

  async function send(): Promise<Report> {
    try {
      await client.run(runId).answer(call.callId, answer);
    } catch (error) {
      if (asApiError(error).code !== "not_waiting") throw error;
      const outcome = await readOutcome(request.unconfirmed).catch(() => undefined);
      const why = outcome ? tell(call, outcome) : "The call no longer waited for it.";
      return bad(`${name} came too late, and did nothing. ${why}`);
    }
    const outcome = ownOutcome(answer);
    update(key, { outcome });
    return good(tell(call, outcome));
  }

  async function findOut(): Promise<Report> {
    const outcome = await readOutcome(answer);
    if (!outcome) return bad(`${name} did not arrive. The call still waits.`);
    if (outcome.by) return bad(`${name} did nothing. ${tell(call, outcome)}`);
    const isAsAsked = outcome.kind === ownOutcome(answer).kind;
    return isAsAsked
      ? good(tell(call, outcome))
      : bad(`${name} got no reply. ${tell(call, outcome)}`);
  }

  update(key, { isSending: true });
  const counted = await perform(steering, run, { id: key, name, send, findOut }, onReport);
  update(key, { isSending: false });
  return counted;
}
