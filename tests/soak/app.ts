// What the app does: it creates runs, sends messages and answers approvals, all through outages.

import { type Api, type Json, Run, sleep } from "../e2e/support/index.ts";
import { DENIAL, isApproved, type Ledger, type Said } from "./ledger.ts";
import { insist, persist, unlessServerError } from "./network.ts";
import type { Random } from "./random.ts";
import { limitsOf, TOOLS } from "./script.ts";

export async function create(api: Api, ledger: Ledger, fields: Json, signal: AbortSignal) {
  const { name, kind, threadId, retries } = ledger;
  const limits = Object.entries(limitsOf(ledger)).map(([key, ms]) => [key, `${ms}ms`]);
  const timeouts = Object.fromEntries(limits);
  const body = { threadId, metadata: { name, kind }, timeouts, retries, tools: TOOLS, ...fields };
  const options = { body, headers: { "idempotency-key": name }, signal };
  const run = new Run(api, await insist(signal, () => api.request("POST", "/runs", options)));
  ledger.runId = run.runId;
  return run;
}

/** Sends a few messages. Each waits for the reply to the last, so that their order is known. */
export async function talk(run: Run, ledger: Ledger, random: Random, signal: AbortSignal) {
  for (let left = random.between(2, 6); left > 0; left--) {
    // With no pause, the first message races the agent's claim, and a later one the last receipt.
    await sleep(random.percent(40) ? 0 : random.between(0, 15_000), undefined, { signal });
    const text = `<message ${ledger.name} ${left}>`;
    const said: Said = { text, interrupt: random.percent(25) };
    ledger.said.push(said);
    const body = { content: text, interrupt: said.interrupt };
    const options = { body, headers: { "idempotency-key": text }, signal };
    const reply = await persist(signal, () =>
      run.api.request("POST", `${run.path}/messages`, options).then(unlessServerError),
    );
    if (reply.status === 202) said.messageId = reply.body.messageId;
    else said.refusal = { code: reply.body?.code ?? reply.text, at: Date.now() };
    if (said.refusal?.code === "ended") return;
  }
}

/** Approves or denies a call, after a while in which a kill may come. */
export async function decide(run: Run, call: Json, random: Random, signal: AbortSignal) {
  await sleep(random.between(0, 4000), undefined, { signal });
  const approve = isApproved(call.args.key);
  const options = { body: approve ? { approve } : { approve, reason: DENIAL }, signal };
  const reply = await persist(signal, () =>
    run.api.request("POST", `${run.path}/calls/${call.callId}`, options).then(unlessServerError),
  );
  // A 409 says that the call has stopped waiting, perhaps for an earlier copy of this request.
  if (![200, 409].includes(reply.status)) throw new Error(`An answer got ${reply.text}`);
}
