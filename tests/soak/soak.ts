import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import { Api, Receiver, Run, sleep } from "../e2e/support/index.ts";
import { torment } from "./chaos.ts";
import { check, type Violation } from "./checker.ts";
import { type Kind, Ledger } from "./ledger.ts";
import { persist, unlessPassing } from "./network.ts";
import { FaultyProxy } from "./proxy.ts";
import { Random } from "./random.ts";
import { HUNG_TOOL_LIMIT, LIMITS, TOOLS } from "./script.ts";
import { SimulatedAgent } from "./simulated-agent.ts";
import { supervise } from "./supervised-agent.ts";
import { Victim } from "./victim.ts";
import { view } from "./viewer.ts";

export interface Options {
  seed: string;
  /** How many runs go on at once. Until the last kill, a new one follows each that ends. */
  runs: number;
  /** How many of those are real processes under `runwarden run`. */
  real: number;
  kills: number;
  /** How many milliseconds the runs get to end after the last kill. */
  patience: number;
  /** A module to run in front of the Worker. */
  shim?: string;
}

export const FULL: Options = { seed: "1", runs: 200, real: 10, kills: 50, patience: 240_000 };
export const SHORT: Options = { ...FULL, runs: 25, real: 5, kills: 5 };

export interface Report {
  violations: Violation[];
  runs: Ledger[];
  faults: Record<string, number>;
}

const KINDS: Kind[] = ["healthy", "wedged", "healthy", "killed", "healthy"];
/** The wait for agents after a restart. One that takes longer is for the checker to report. */
const LONGEST_RECOVERY = 60_000;

export async function soak(options: Options): Promise<Report> {
  const random = new Random(options.seed);
  const worker = await Victim.reserve();
  const proxy = await FaultyProxy.start(worker.url, random.fork("proxy"));
  const crowd = new Crowd(options, random, proxy);
  const [tools, webhooks] = [await crowd.serveTools(), await crowd.serveWebhooks()];
  const secret = `whsec_${randomBytes(24).toString("base64")}`;
  const vars = {
    TOOLS_URL: tools.url,
    TOOLS_SECRET: secret,
    WEBHOOK_URL: webhooks.url,
    WEBHOOK_SECRET: secret,
  };
  try {
    await worker.start({ vars, shim: options.shim });
    const played = crowd.play(new Api(proxy.url, worker.key));
    const caughtUp = (time: number) => crowd.caughtUp(time);
    const inflicted = await torment(worker, options.kills, random.fork("kills"), caughtUp);
    await crowd.windDown(played);
    await crowd.audit(worker);
    const runs = [...crowd.ledgers.values()];
    return { violations: check(runs), runs, faults: { ...inflicted, ...proxy.counts } };
  } finally {
    crowd.stop();
    proxy.stop();
    await Promise.all([worker.stop(), tools.stop(), webhooks.stop()]);
  }
}

/** The app, its agents and its viewers. */
class Crowd {
  readonly ledgers = new Map<string, Ledger>();
  readonly #options: Options;
  readonly #random: Random;
  readonly #proxy: FaultyProxy;
  readonly #end = new AbortController();
  /** The runs whose agents are still there. */
  readonly #living = new Set<Ledger>();
  #isWindingDown = false;

  constructor(options: Options, random: Random, proxy: FaultyProxy) {
    this.#options = options;
    this.#random = random;
    this.#proxy = proxy;
    setMaxListeners(0, this.#end.signal);
  }

  /** A slow tool, so that kills land while it executes. */
  serveTools(): Promise<Receiver> {
    return Receiver.start(async ({ body: { args, metadata } }, response) => {
      const executions = this.ledgers.get(metadata.name)?.executions;
      executions?.set(args.key, (executions.get(args.key) ?? 0) + 1);
      await sleep(this.#random.fork(args.key).pick([0, 0, 300, 1500]));
      response.end(JSON.stringify({ result: args.key }));
    });
  }

  /** Nothing polls a run: that would wake its object, and hide an alarm that never rings. */
  serveWebhooks(): Promise<Receiver> {
    return Receiver.start(({ body: { type, data } }, response) => {
      const ledger = this.ledgers.get(data.run.metadata.name);
      if (ledger && type === "run.ended") ledger.announced ??= data.run;
      response.end();
    });
  }

  play(api: Api): Promise<unknown> {
    const slots = Array.from({ length: this.#options.runs }, async (_, slot) => {
      for (let turn = 0; !this.#isWindingDown; turn++) {
        const ledger = new Ledger(`${slot}.${turn}`, KINDS[(slot + turn) % KINDS.length] as Kind);
        this.ledgers.set(ledger.name, ledger);
        await this.#playRun(api, slot, ledger).catch((error) => {
          if (error.name !== "AbortError") ledger.surprises.push(String(error));
        });
      }
    });
    return Promise.all(slots);
  }

  /** Waits until each living agent has been heard since `time`, with all it has done up to now. */
  async caughtUp(time: number): Promise<void> {
    const conditions = [...this.#living].map((ledger) => {
      const [events, calls] = [ledger.sent.length, [...ledger.calls]];
      return () => {
        const last = this.#proxy.acknowledged.get(String(ledger.runId));
        const isHeard = last && last.at > time && last.offset >= events;
        return !this.#living.has(ledger) || (isHeard && calls.every((call) => call.answer));
      };
    });
    const deadline = time + LONGEST_RECOVERY;
    while (!conditions.every((holds) => holds()) && Date.now() < deadline) await sleep(100);
  }

  async windDown(played: Promise<unknown>): Promise<void> {
    this.#isWindingDown = true;
    const timer = setTimeout(() => this.stop(), this.#options.patience);
    await played;
    clearTimeout(timer);
  }

  stop(): void {
    this.#isWindingDown = true;
    this.#end.abort();
  }

  /** Reads what is stored, with no proxy in between. */
  async audit(api: Api): Promise<void> {
    const listed = new Map<string, string[]>();
    for (const [name, ledger] of this.ledgers) {
      if (!ledger.runId) continue;
      const run = new Run(api, { runId: ledger.runId });
      try {
        ledger.record = await run.record();
        ledger.stored = await run.events({ late: true });
        const { threadId } = ledger.record;
        if (!listed.has(threadId)) listed.set(threadId, await namesOnThread(api, threadId));
        const twins = listed.get(threadId)?.filter((other) => other === name).length;
        if (twins !== 1) ledger.surprises.push(`its thread lists it ${twins} times`);
      } catch (error) {
        ledger.surprises.push(`it cannot be read: ${error}`);
      }
    }
  }

  async #playRun(api: Api, slot: number, ledger: Ledger): Promise<void> {
    const [random, { signal }] = [this.#random.fork(ledger.name), this.#end];
    const run = await this.#create(api, slot, ledger);
    const viewer = random.pick(["none", "none", "socket", "stream"]);
    const viewed = viewer !== "none" && view(run, ledger, viewer === "socket", signal);
    this.#living.add(ledger);
    const played = (
      slot < this.#options.real
        ? supervise(run, ledger, random.fork("script"), signal)
        : new SimulatedAgent(run, ledger, random, signal).play()
    ).finally(() => this.#living.delete(ledger));
    await Promise.all([played, viewed]).finally(() => played);
    await persist(signal, async () => ledger.announced);
  }

  /** A quarter of the slots share their thread, and so its object and its alarm, with another. */
  async #create(api: Api, slot: number, ledger: Ledger): Promise<Run> {
    const { name, kind } = ledger;
    const limits = { ...LIMITS, ...(kind === "wedged" && { tool: HUNG_TOOL_LIMIT }) };
    const body = {
      threadId: `thread ${slot % 8 === 7 ? slot - 1 : slot}`,
      ifBusy: "parallel",
      metadata: { name, kind },
      timeouts: Object.fromEntries(Object.entries(limits).map(([key, ms]) => [key, `${ms}ms`])),
      tools: TOOLS,
    };
    const { signal } = this.#end;
    const options = { body, headers: { "idempotency-key": name }, signal };
    const reply = await persist(signal, () =>
      api.request("POST", "/runs", options).then(unlessPassing),
    );
    if (reply.status !== 202) throw new Error(`POST /runs got ${reply.status}: ${reply.text}`);
    ledger.runId = reply.body.runId;
    return new Run(api, reply.body);
  }
}

async function namesOnThread(api: Api, threadId: string): Promise<string[]> {
  const names: string[] = [];
  for (let cursor = ""; cursor !== null; ) {
    const query = new URLSearchParams({ threadId, ...(cursor && { cursor }) });
    const page = await api.get(`/runs?${query}`);
    for (const { runId } of page.runs) names.push((await api.get(`/runs/${runId}`)).metadata.name);
    cursor = page.cursor;
  }
  return names;
}
