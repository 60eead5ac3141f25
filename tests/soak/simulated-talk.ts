import { type Json, type Run, sleep } from "../e2e/support/index.ts";
import { MCP_HEADERS, mcpAnswer, mcpRequest, outcomeOf } from "./bridge.ts";
import { INSTANCE } from "./channel.ts";
import { type Approval, canTake, type Ledger } from "./ledger.ts";
import { insist, persist, unlessServerError, waitFor } from "./network.ts";
import type { Random } from "./random.ts";

/**
 * The side of a simulated agent that takes messages and waits for people. It never polls: it asks
 * only when an acknowledgement says that there is news, so a lost notice leaves it stuck.
 */
export class SimulatedTalk {
  readonly #run: Run;
  readonly #ledger: Ledger;
  readonly #signal: AbortSignal;
  /** Messages that it has fetched, and not yet taken into its conversation. */
  readonly #held: Json[] = [];
  #messages = 0;
  #wakeups = 0;

  constructor(run: Run, ledger: Ledger, signal: AbortSignal) {
    this.#run = run;
    this.#ledger = ledger;
    this.#signal = signal;
  }

  hear({ messages = 0, wakeups = 0 }: Json): void {
    this.#messages = Math.max(this.#messages, messages);
    this.#wakeups = Math.max(this.#wakeups, wakeups);
  }

  /** Fetches the inbox until it is aborted, and takes what came whenever `isListening`. */
  async listen(random: Random, isListening: () => boolean): Promise<never> {
    const { api, runId, agentToken: token } = this.#run;
    const options = { token, headers: INSTANCE, signal: this.#signal };
    for (let after = 0; ; ) {
      await waitFor(this.#signal, () => after < this.#messages);
      const path = `/_agent/${runId}/messages?after=${after}`;
      const { messages, through } = await insist(this.#signal, () =>
        api.request("GET", path, options),
      );
      this.#held.push(...messages);
      after = through;
      await sleep(random.between(0, 2000), undefined, { signal: this.#signal });
      if (isListening()) this.takeHeld();
    }
  }

  takeHeld(): void {
    const { sent, taken } = this.#ledger;
    for (const { messageId, content } of this.#held.splice(0)) {
      // Any other message is the watchdog's.
      if (content.startsWith("<message ")) taken.push({ text: content, offset: sent.length });
      sent.push({ type: "CUSTOM", name: "agent.receipt", value: { messageId } });
    }
  }

  /** Waits until it has taken every message that the app knows to have been accepted. */
  catchUp(): Promise<void> {
    const ledger = this.#ledger;
    const due = ledger.said.filter((said) => said.messageId && canTake(ledger, said));
    return waitFor(this.#signal, () => ledger.taken.length >= due.length);
  }

  async ask(approval: Approval): Promise<void> {
    this.#ledger.approvals.push(approval);
    while (!approval.outcome) {
      const { wakeups, outcome } = await (approval.isPrompt
        ? this.#raise(approval)
        : this.#park(approval));
      approval.outcome = outcome;
      if (!outcome) await waitFor(this.#signal, () => this.#wakeups > wakeups);
    }
  }

  async #raise({ key }: Approval): Promise<Json> {
    const body = { type: "permission", name: "Bash", args: { key } };
    const headers = { ...INSTANCE, "idempotency-key": key };
    const { call, wakeups } = await insist(this.#signal, () =>
      this.#run.agent("calls", { body, headers, signal: this.#signal }),
    );
    if (call.state === "approval") return { wakeups };
    return { outcome: outcomeOf(call.state === "done" ? { result: key } : call) };
  }

  /** Without an open link, the bridge holds the request instead of parking it. */
  #park(approval: Approval): Promise<Json> {
    const { api, runId, bridgeToken: token } = this.#run;
    const { key } = approval;
    const headers = { ...MCP_HEADERS, "idempotency-key": key, "runwarden-wait": "link" };
    const body = mcpRequest({ tool: "deploy", key });
    const options = { token, headers, body, signal: this.#signal };
    return persist(this.#signal, async () => {
      const reply = unlessServerError(await api.request("POST", `/_bridge/${runId}`, options));
      if (reply?.status === 202) {
        approval.wasParked = true;
        return reply.body;
      }
      const answer = reply && mcpAnswer(reply.status, reply.text);
      return answer && { outcome: outcomeOf(answer) };
    });
  }
}
