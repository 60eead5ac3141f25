import { setMaxListeners } from "node:events";
import { type Api, Receiver, Run, sleep, until } from "../e2e/support/index.ts";
import { type Kind, Ledger } from "./ledger.ts";
import { persist, unlessServerError } from "./network.ts";
import type { Random } from "./random.ts";
import { HUNG_TOOL_LIMIT, LIMITS, TOOLS } from "./script.ts";
import { SimulatedAgent } from "./simulated-agent.ts";
import { supervise } from "./supervised-agent.ts";
import { view } from "./viewer.ts";

export interface CrowdSize {
  /** How many runs go on at once. Until the last kill, a new one follows each that ends. */
  runs: number;
  /** How many of those are real processes under `runwarden run`. */
  real: number;
}

const KINDS: Kind[] = ["healthy", "wedged", "healthy", "killed", "healthy"];
/** The runs that are added for each outage at a warning's deadline. */
const DOZERS: CrowdSize = { runs: 8, real: 2 };

/** The app, its agents and its viewers. */
export class Crowd {
  readonly ledgers = new Map<string, Ledger>();
  readonly #api: Api;
  readonly #random: Random;
  readonly #end = new AbortController();
  /** Everything that `windDown` has to wait for. */
  readonly #playing: Promise<void>[] = [];
  #dozingGroups = 0;
  #isWindingDown = false;

  constructor(api: Api, random: Random) {
    this.#api = api;
    this.#random = random;
    setMaxListeners(0, this.#end.signal);
  }

  /** The tool is often slow, so that some kills come while it executes. */
  serveTools(): Promise<Receiver> {
    return Receiver.start(async ({ body: { args, metadata } }, response) => {
      const executions = this.ledgers.get(metadata.name)?.executions;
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
    return Receiver.start(({ body: { type, data } }, response) => {
      const ledger = this.ledgers.get(data.run.metadata.name);
      if (ledger && type === "run.warning") ledger.firstDeadline ??= data.warning.deadline;
      if (ledger && type === "run.ended") ledger.announced ??= data.run;
      response.end();
    });
  }

  /** Keeps `runs` runs going until `windDown`. */
  start({ runs, real }: CrowdSize): void {
    const keepFilled = async (slot: number) => {
      // A quarter of the slots share their thread, and so its object and its alarm, with another.
      const threadId = `thread ${slot % 8 === 7 ? slot - 1 : slot}`;
      for (let turn = 0; !this.#isWindingDown; turn++) {
        const ledger = new Ledger(`${slot}.${turn}`, KINDS[(slot + turn) % KINDS.length] as Kind);
        await this.#play(ledger, threadId, slot < real);
      }
    };
    for (let slot = 0; slot < runs; slot++) this.#playing.push(keepFilled(slot));
  }

  /**
   * Adds runs whose agents fall silent with nothing open, and waits until one of them is warned.
   * Gives that warning's deadline, and a function that makes all of these agents go on.
   */
  async dozeUntilWarned(): Promise<{ deadline: number; wake(): void }> {
    const group = this.#dozingGroups++;
    const dozers = Array.from({ length: DOZERS.runs }, (_, index) => {
      const ledger = new Ledger(`dozer ${group}.${index}`, "dozing");
      this.#playing.push(this.#play(ledger, ledger.name, index < DOZERS.real));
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

  /** Adds to each ledger what the coordinator has stored. `api` should bypass the faulty proxy. */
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

  /** Plays one run from its creation until its end has been announced. */
  async #play(ledger: Ledger, threadId: string, isReal: boolean): Promise<void> {
    this.ledgers.set(ledger.name, ledger);
    const random = this.#random.fork(ledger.name);
    const { signal } = this.#end;
    try {
      const run = await this.#create(ledger, threadId);
      const viewer = random.pick(["none", "none", "socket", "stream"]);
      const viewed = viewer !== "none" && view(run, ledger, viewer === "socket", signal);
      const played = isReal
        ? supervise(run, ledger, random.fork("script"), signal)
        : new SimulatedAgent(run, ledger, random, signal).play();
      // Even if the viewer gives up first, wait for the agent, so that no process is left behind.
      await Promise.all([played, viewed]).finally(() => played);
      await persist(signal, async () => ledger.announced);
    } catch (error) {
      if ((error as Error).name !== "AbortError") ledger.surprises.push(String(error));
    }
  }

  async #create(ledger: Ledger, threadId: string): Promise<Run> {
    const { name, kind } = ledger;
    const limits = { ...LIMITS, ...(kind === "wedged" && { tool: HUNG_TOOL_LIMIT }) };
    const body = {
      threadId,
      ifBusy: "parallel",
      metadata: { name, kind },
      timeouts: Object.fromEntries(Object.entries(limits).map(([key, ms]) => [key, `${ms}ms`])),
      tools: TOOLS,
    };
    const { signal } = this.#end;
    const options = { body, headers: { "idempotency-key": name }, signal };
    const reply = await persist(signal, () =>
      this.#api.request("POST", "/runs", options).then(unlessServerError),
    );
    if (reply.status !== 202) throw new Error(`POST /runs got ${reply.status}: ${reply.text}`);
    ledger.runId = reply.body.runId;
    return new Run(this.#api, reply.body);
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
