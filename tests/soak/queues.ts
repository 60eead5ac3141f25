import { type Api, type Json, Receiver, Run, sleep } from "../e2e/support/index.ts";
import { create } from "./app.ts";
import { planFiles } from "./files.ts";
import { type Kind, Ledger, noteFailure } from "./ledger.ts";
import { insist, waitFor } from "./network.ts";
import type { Random } from "./random.ts";
import { SimulatedAgent } from "./simulated-agent.ts";

/** The ways in which the first run of a queue ends. */
export const FIRST_KINDS: Kind[] = [
  "brief",
  "failing",
  "wedged",
  "cancelled",
  "killed",
  "interrupted",
];

/**
 * Threads on which one run waits behind another, and the runner that their runs are launched to.
 * Their agents have files to hand in, and each run may be retried once.
 */
export class Queues {
  readonly #api: Api;
  readonly #ledgers: Map<string, Ledger>;
  readonly #random: Random;
  readonly #signal: AbortSignal;
  /** The retries that have been launched on each thread. */
  readonly #retries = new Map<string, Promise<void>[]>();

  constructor(api: Api, ledgers: Map<string, Ledger>, random: Random, signal: AbortSignal) {
    this.#api = api;
    this.#ledgers = ledgers;
    this.#random = random;
    this.#signal = signal;
  }

  serveRunner(): Promise<Receiver> {
    return Receiver.start(({ body, at }, response) => {
      this.#accept(body, at);
      response.writeHead(202).end();
    });
  }

  /** Plays a new thread's two runs, and any retry, until their ends have been announced. */
  async play(threadId: string, kind: Kind): Promise<void> {
    const first = this.#plan(`${threadId} first`, kind, threadId);
    const next = this.#plan(`${threadId} next`, "brief", threadId);
    const retries: Promise<void>[] = [];
    this.#retries.set(threadId, retries);
    try {
      // No agent starts before both runs exist, so a retry always has a run to go ahead of.
      for (const ledger of [first, next]) {
        this.#ledgers.set(ledger.name, ledger);
        await create(this.#api, ledger, { ifBusy: "queue" }, this.#signal);
      }
    } catch (error) {
      return noteFailure(first, error as Error);
    }
    await Promise.all([this.#attend(first), this.#attend(next)]);
    await Promise.all(retries);
  }

  #plan(name: string, kind: Kind, threadId: string): Ledger {
    const ledger = new Ledger(name, kind, threadId);
    ledger.files = kind === "killed" ? [] : planFiles(this.#random.fork(`${name} files`));
    return ledger;
  }

  /** A retry has its first run's metadata, so it is known by a name that is launched again. */
  #accept({ runId, metadata, agentToken, bridgeToken }: Json, at: number): void {
    const launch = { at, runId, agentToken, bridgeToken };
    const first = this.#ledgers.get(metadata.name);
    if (!first || this.#ledgers.has(runId)) return;
    first.launch ??= launch;
    if (first.launch.runId === runId) return;

    const name = `${first.name} retry`;
    // A retry that is interrupted in its turn has no retry left.
    const kind = this.#random.fork(name).pick<Kind>(["brief", "interrupted"]);
    const retry = this.#plan(name, kind, first.threadId);
    Object.assign(retry, { runId, launch, retryOf: first.runId, retries: first.retries - 1 });
    this.#ledgers.set(runId, retry);
    this.#retries.get(first.threadId)?.push(this.#attend(retry));
  }

  async #attend(ledger: Ledger): Promise<void> {
    const random = this.#random.fork(ledger.name);
    try {
      await waitFor(this.#signal, () => ledger.launch !== undefined);
      const run = new Run(this.#api, ledger.launch);
      await Promise.all([
        new SimulatedAgent(run, ledger, random, this.#signal).play(),
        ledger.kind === "cancelled" && this.#cancel(run, ledger, random.fork("app")),
      ]);
      await waitFor(this.#signal, () => ledger.announced !== undefined);
    } catch (error) {
      noteFailure(ledger, error as Error);
    }
  }

  async #cancel(run: Run, ledger: Ledger, random: Random): Promise<void> {
    const signal = this.#signal;
    await waitFor(signal, () => ledger.acknowledged > 0);
    await sleep(random.between(0, 4000), undefined, { signal });
    await insist(signal, () => run.api.request("POST", `${run.path}/cancel`, { signal }));
  }
}
