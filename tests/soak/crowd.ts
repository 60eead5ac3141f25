import { setMaxListeners } from "node:events";
import { type Api, type Json, Receiver, Run, sleep, until } from "../e2e/support/index.ts";
import { decide, talk } from "./app.ts";
import { type Kind, Ledger } from "./ledger.ts";
import { persist, unlessServerError } from "./network.ts";
import type { Random } from "./random.ts";
import { HUNG_TOOL_LIMIT, LIMITS, TOOLS } from "./script.ts";
import { SimulatedAgent } from "./simulated-agent.ts";
import { supervise } from "./supervised-agent.ts";
import { history } from "./talk-rules.ts";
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
      if (ledger && type === "call.waiting") this.#answer(ledger, data.call);
      if (type === "message.undelivered") ledger?.reportedUndelivered.add(data.message.messageId);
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
        const speaksAcp = slot < real && ledger.kind === "healthy" && (slot + turn) % 5 !== 0;
        if (speaksAcp) ledger.can = ["message", "interrupt"];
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
        ledger.listed = await laterMessages(run);
        const { threadId } = ledger.record;
        if (!listed.has(threadId)) listed.set(threadId, await namesOnThread(api, threadId));
        const twins = listed.get(threadId)?.filter((other) => other === name).length;
        if (twins !== 1) ledger.surprises.push(`its thread lists it ${twins} times`);
      } catch (error) {
        ledger.surprises.push(`it cannot be read: ${error}`);
      }
    }
    // A webhook that a kill cut off is repeated later. One that never comes is the checker's to find.
    await until(() => this.ledgers.values().every(hasItsWebhooks)).catch(() => {});
  }

  #answer(ledger: Ledger, call: Json): void {
    ledger.asked.set(call.callId, call.args.key);
    const run = new Run(this.#api, { runId: ledger.runId });
    const random = this.#random.fork(call.args.key);
    decide(run, call, random, this.#end.signal).catch((error) => noteFailure(ledger, error));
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
      // A message's events would hide whether a dozing run's warning was its last word.
      const talked = ledger.kind !== "dozing" && talk(run, ledger, random.fork("app"), signal);
      // Even if the viewer gives up first, wait for the agent, so that no process is left behind.
      await Promise.all([played, viewed, talked]).finally(() => played);
      await persist(signal, async () => ledger.announced);
    } catch (error) {
      noteFailure(ledger, error as Error);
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

function noteFailure(ledger: Ledger, error: Error): void {
  if (error.name !== "AbortError") ledger.surprises.push(String(error));
}

function hasItsWebhooks(ledger: Ledger): boolean {
  const due = ledger.said.filter((said) => history(ledger, said).includes("undelivered"));
  return due.every(({ messageId }) => ledger.reportedUndelivered.has(String(messageId)));
}

/** The soak's few messages fit in one page. */
async function laterMessages({ api, path }: Run): Promise<Json[]> {
  const { messages } = await api.get(`${path}/messages`);
  return messages.filter(({ state }: Json) => state !== "opening");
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
