import { setMaxListeners } from "node:events";
import { type Api, type Json, Receiver, Run, sleep, until } from "../e2e/support/index.ts";
import { create, decide, talk } from "./app.ts";
import { type Kind, Ledger, noteFailure } from "./ledger.ts";
import { persist } from "./network.ts";
import { FIRST_KINDS, Queues } from "./queues.ts";
import type { Random } from "./random.ts";
import { SimulatedAgent } from "./simulated-agent.ts";
import { supervise } from "./supervised-agent.ts";
import { view } from "./viewer.ts";

export interface CrowdSize {
  /** How many runs go on at once. Until the last kill, a new one follows each that ends. */
  runs: number;
  /** How many of those are real processes under `runwarden run`. */
  real: number;
  /** How many threads with a queue go on beside them. */
  queues: number;
}

const KINDS: Kind[] = ["healthy", "wedged", "healthy", "killed", "healthy"];
/** The runs that are added for each outage at a warning's deadline. */
const DOZERS = { runs: 8, real: 2 };

/** The app, its agents and its viewers. */
export class Crowd {
  readonly ledgers = new Map<string, Ledger>();
  readonly #api: Api;
  readonly #random: Random;
  readonly #end = new AbortController();
  readonly #queues: Queues;
  /** Everything that `windDown` has to wait for. */
  readonly #playing: Promise<void>[] = [];
  #dozingGroups = 0;
  #isWindingDown = false;

  constructor(api: Api, random: Random) {
    this.#api = api;
    this.#random = random;
    setMaxListeners(0, this.#end.signal);
    this.#queues = new Queues(api, this.ledgers, random, this.#end.signal);
  }

  serveRunner(): Promise<Receiver> {
    return this.#queues.serveRunner();
  }

  /** The tool is often slow, so that some kills come while it executes. */
  serveTools(): Promise<Receiver> {
    return Receiver.start(async ({ body }, response) => {
      const { args } = body;
      const executions = this.#ledgerOf(body)?.executions;
      executions?.set(args.key, (executions.get(args.key) ?? 0) + 1);
      await sleep(this.#random.fork(args.key).pick([0, 0, 300, 1500]));
      response.end(JSON.stringify({ result: args.key }));
    });
  }

  /**
   * The crowd learns of warnings and endings only by webhook. Polling a run would wake its object,
   * and so hide an alarm that never rings.
   */
  serveWebhooks(): Promise<Receiver> {
    return Receiver.start(({ body: { type, data }, at }, response) => {
      const ledger = this.#ledgerOf(data.run);
      if (ledger && type === "run.warning") ledger.firstDeadline ??= data.warning.deadline;
      if (ledger && type === "run.ended") ledger.announced ??= data.run;
      if (ledger && type === "run.settled") ledger.settledAt ??= at;
      if (ledger && type === "call.waiting") this.#answer(ledger, data.call);
      if (type === "message.undelivered") ledger?.reportedUndelivered.add(data.message.messageId);
      response.end();
    });
  }

  /** Keeps `runs` runs and `queues` queues going until `windDown`. */
  start({ runs, real, queues }: CrowdSize): void {
    const keepFilled = async (slot: number) => {
      // A quarter of the slots share their thread, and so its object and its alarm, with another.
      const threadId = `thread ${slot % 8 === 7 ? slot - 1 : slot}`;
      for (let turn = 0; !this.#isWindingDown; turn++) {
        const kind = KINDS[(slot + turn) % KINDS.length] as Kind;
        const ledger = new Ledger(`${slot}.${turn}`, kind, threadId);
        const speaksAcp = slot < real && kind === "healthy" && (slot + turn) % 5 !== 0;
        if (speaksAcp) ledger.can = ["message", "interrupt"];
        await this.#play(ledger, slot < real);
      }
    };
    const keepQueueing = async (slot: number) => {
      for (let turn = 0; !this.#isWindingDown; turn++) {
        const kind = FIRST_KINDS[(slot + turn) % FIRST_KINDS.length] as Kind;
        await this.#queues.play(`queue ${slot}.${turn}`, kind);
      }
    };
    for (let slot = 0; slot < runs; slot++) this.#playing.push(keepFilled(slot));
    for (let slot = 0; slot < queues; slot++) this.#playing.push(keepQueueing(slot));
  }

  /**
   * Adds runs whose agents fall silent with nothing open, and waits until one of them is warned.
   * Gives that warning's deadline, and a function that makes all of these agents go on.
   */
  async dozeUntilWarned(): Promise<{ deadline: number; wake(): void }> {
    const group = this.#dozingGroups++;
    const dozers = Array.from({ length: DOZERS.runs }, (_, index) => {
      const ledger = new Ledger(`dozer ${group}.${index}`, "dozing");
      this.#playing.push(this.#play(ledger, index < DOZERS.real));
      return ledger;
    });
    const deadline = await until(() => dozers.find((run) => run.firstDeadline)?.firstDeadline, {
      describe: () => "the warning of a silent run",
    });
    const wake = () => {
      for (const ledger of dozers) ledger.wokenAt = Date.now();
    };
    return { deadline, wake };
  }

  /** Starts no more runs, and waits for the rest to end, for `patience` milliseconds at most. */
  async windDown(patience: number): Promise<void> {
    this.#isWindingDown = true;
    const timer = setTimeout(() => this.stop(), patience);
    await Promise.all(this.#playing);
    clearTimeout(timer);
  }

  stop(): void {
    this.#isWindingDown = true;
    this.#end.abort();
  }

  /** A retry has its first run's name, so its ledger is kept under its id instead. */
  #ledgerOf({ runId, metadata }: Json): Ledger | undefined {
    return this.ledgers.get(runId) ?? this.ledgers.get(metadata.name);
  }

  #answer(ledger: Ledger, call: Json): void {
    ledger.asked.set(call.callId, call.args.key);
    const run = new Run(this.#api, { runId: ledger.runId });
    const random = this.#random.fork(call.args.key);
    decide(run, call, random, this.#end.signal).catch((error) => noteFailure(ledger, error));
  }

  /** Plays one run from its creation until its end has been announced. */
  async #play(ledger: Ledger, isReal: boolean): Promise<void> {
    this.ledgers.set(ledger.name, ledger);
    const random = this.#random.fork(ledger.name);
    const { signal } = this.#end;
    try {
      const run = await create(this.#api, ledger, { ifBusy: "parallel", launch: false }, signal);
      const viewer = random.pick(["none", "none", "socket", "stream"]);
      const viewed = viewer !== "none" && view(run, ledger, viewer === "socket", signal);
      const played = isReal
        ? supervise(run, ledger, random.fork("script"), signal)
        : new SimulatedAgent(run, ledger, random, signal).play();
      // A message's events would hide whether a dozing run's warning was its last word.
      const talked = ledger.kind !== "dozing" && talk(run, ledger, random.fork("app"), signal);
      // Even if the viewer gives up first, wait for the agent, so that no process is left behind.
      await Promise.all([played, viewed, talked]).finally(() => played);
      await persist(signal, async () => ledger.announced);
    } catch (error) {
      noteFailure(ledger, error as Error);
    }
  }
}
