import { setMaxListeners } from "node:events";
import { type Json, type Run, sleep } from "../e2e/support/index.ts";
import { MCP_HEADERS, mcpAnswer, mcpRequest } from "./bridge.ts";
import { type Channel, type Greeting, type Message, overHttp, overLink } from "./channel.ts";
import { upload } from "./files.ts";
import type { Answer, Approval, Call, Ledger } from "./ledger.ts";
import { persist, unlessServerError, waitFor } from "./network.ts";
import type { Random } from "./random.ts";
import { act, LIMITS, type World } from "./script.ts";
import { SimulatedTalk } from "./simulated-talk.ts";

export const HEARTBEAT_INTERVAL = LIMITS.heartbeat / 3;
const TICK = 150;
const LONGEST_BACKOFF = 5000;
/** This outlasts a cancelled run's stop window, which is its `grace` and 20 s. */
const SLOW_FINISH = 22_000;
const ABILITIES = [[], ["message"], ["message", "interrupt"], ["message", "interrupt"]];

/** Stands in for an agent and its supervisor, and speaks to the coordinator's real routes. */
export class SimulatedAgent implements World {
  readonly #run: Run;
  readonly #ledger: Ledger;
  readonly #random: Random;
  readonly #death = new AbortController();
  readonly #signal: AbortSignal;
  readonly #talk: SimulatedTalk;
  #failuresInARow = 0;
  #hasBeenHeard = false;
  #isToldToStop = false;
  #isExiting = false;

  constructor(run: Run, ledger: Ledger, random: Random, signal: AbortSignal) {
    this.#run = run;
    this.#ledger = ledger;
    this.#random = random;
    this.#signal = AbortSignal.any([signal, this.#death.signal]);
    setMaxListeners(0, this.#signal);
    this.#talk = new SimulatedTalk(run, ledger, this.#signal);
    if (ledger.files) ledger.handedInAt = Number.POSITIVE_INFINITY;
    else ledger.can = random.fork("abilities").pick(ABILITIES);
  }

  async play(): Promise<void> {
    const { kind, name } = this.#ledger;
    const delivered = this.#deliver();
    delivered.catch(() => {});
    await this.#until(() => this.#hasBeenHeard);
    if (this.#ledger.can.length > 0) this.#listen();
    await act(kind, name, this.#random.fork("script"), this);
    if (kind === "killed") {
      this.#ledger.diedAt = Date.now();
    } else {
      if (this.#ledger.files) await this.#handIn();
      this.#isExiting = true;
      await delivered;
    }
    this.#death.abort();
    this.#ledger.finished = true;
  }

  emit(event: Json): void {
    this.#ledger.sent.push(event);
  }

  async call(call: Call): Promise<void> {
    this.#ledger.calls.push(call);
    const isMcp = this.#random.fork(call.key).percent(60);
    call.answer = await persist(this.#signal, () => this.#callOnce(call, isMcp));
    call.answeredAt = Date.now();
  }

  ask(approval: Approval): Promise<void> {
    return this.#talk.ask(approval);
  }

  catchUp(): Promise<void> {
    return this.#talk.catchUp();
  }

  sleep(milliseconds: number): Promise<unknown> {
    return sleep(milliseconds, undefined, { signal: this.#signal });
  }

  doze(): Promise<void> {
    return this.#until(() => this.#ledger.wokenAt !== undefined);
  }

  async wedge(): Promise<void> {
    this.#ledger.diedAt = Date.now();
    await this.#until(() => this.#isToldToStop);
    // The run has ended, so these receipts are late.
    this.#talk.takeHeld();
  }

  awaitCancel(): Promise<void> {
    return this.#until(() => this.#isToldToStop);
  }

  /** As under a supervisor, the terminal event goes first, and a `finish` hook calls a tool. */
  async #handIn(): Promise<void> {
    const ledger = this.#ledger;
    await this.#until(() => ledger.acknowledged === ledger.sent.length);
    const quickFinish = this.#random.fork("finish").between(500, 3000);
    await this.sleep(ledger.kind === "cancelled" ? SLOW_FINISH : quickFinish);
    await this.call({ key: `${ledger.name} finish`, tool: "charge", madeAt: Date.now() });
    for (const file of ledger.files ?? []) await upload(this.#run, file, this.#signal);
    ledger.handedInAt = Date.now();
  }

  #until(condition: () => boolean): Promise<void> {
    return waitFor(this.#signal, condition);
  }

  #listen(): void {
    const isListening = () => !this.#isExiting && !this.#ledger.diedAt;
    this.#talk.listen(this.#random.fork("inbox"), isListening).catch((error) => {
      // A request that the exit overtook may be refused.
      if (!this.#signal.aborted && !this.#isExiting) this.#ledger.surprises.push(String(error));
    });
  }

  async #callOnce(call: Call, isMcp: boolean): Promise<Answer | undefined> {
    const { api, runId, bridgeToken: token } = this.#run;
    const headers = { ...(isMcp && MCP_HEADERS), "idempotency-key": call.key };
    const options = { headers, token, signal: this.#signal };
    const reply = unlessServerError(
      await (isMcp
        ? api.request("POST", `/_bridge/${runId}`, { ...options, body: mcpRequest(call) })
        : this.#run.callTool(call.tool, { key: call.key }, options)),
    );
    if (!reply) return undefined;
    if (isMcp) return mcpAnswer(reply.status, reply.text);
    return reply.status === 200 ? reply.body : { error: `HTTP ${reply.status}: ${reply.text}` };
  }

  /** Sends events, heartbeats and at last the exit, reconnecting as often as it takes. */
  #deliver(): Promise<true> {
    const usesLink = this.#random.percent(60);
    // Half of the agents back off and say how many events they have written, as the supervisor
    // does. The others retry at a steady pace and do not say.
    const isLikeSupervisor = this.#random.percent(50);
    const { files, sent } = this.#ledger;
    const can = [...this.#ledger.can, ...(files ? ["collect"] : [])];
    const greeting: Greeting = () => ({
      ...(isLikeSupervisor && { "runwarden-written": `${sent.length}` }),
      ...(can.length > 0 && { "runwarden-can": can.join(", ") }),
    });
    const connect = async () => {
      const channel = await (usesLink ? overLink : overHttp)(this.#run, this.#signal, greeting);
      return this.#converse(channel).finally(channel.close);
    };
    return persist(this.#signal, connect, isLikeSupervisor ? () => this.#backOff() : undefined);
  }

  #backOff(): number {
    const pause = Math.min(100 * 2 ** this.#failuresInARow++, LONGEST_BACKOFF);
    return this.#random.between(pause / 2, pause);
  }

  async #converse(channel: Channel): Promise<true> {
    for (let beatAt = 0; ; ) {
      const message = this.#next(Date.now() >= beatAt);
      const reply = message && (await channel.send(message));
      // The interval counts from the reply. Otherwise, with a slow coordinator, the next heartbeat
      // would always be due already, and no event would ever be sent.
      if (message?.type === "heartbeat") beatAt = Date.now() + HEARTBEAT_INTERVAL;
      if (reply?.status === 200) {
        this.#hear(reply.body);
        this.#talk.hear(reply.body);
        if (message?.type === "exit") return true;
      } else if (reply && reply.status < 500 && reply.body?.code !== "queued") {
        this.#giveUp(`${message?.type} got ${reply.status}: ${JSON.stringify(reply.body)}`);
      } else {
        await this.sleep(TICK);
      }
    }
  }

  #next(isBeatDue: boolean): Message | undefined {
    const { sent, acknowledged: offset } = this.#ledger;
    if (isBeatDue) return { type: "heartbeat" };
    if (offset < sent.length) {
      // Batches vary in length, so that a retry overlaps what is stored only in part.
      const batch = sent.slice(offset, offset + this.#random.between(5, 40));
      const events = batch.map((event) => JSON.stringify(event)).join("\n");
      return { type: "append", offset, events };
    }
    return this.#isExiting ? { type: "exit", code: 0, offset } : undefined;
  }

  #hear({ offset, stop }: Json): void {
    const { acknowledged, sent } = this.#ledger;
    if (offset < acknowledged || offset > sent.length) {
      this.#giveUp(`offset ${offset}, with ${acknowledged} of ${sent.length} acknowledged`);
    }
    this.#ledger.acknowledged = offset;
    this.#failuresInARow = 0;
    this.#hasBeenHeard = true;
    this.#isToldToStop ||= Boolean(stop);
  }

  #giveUp(surprise: string): never {
    this.#ledger.surprises.push(surprise);
    this.#death.abort();
    throw new Error(surprise);
  }
}
