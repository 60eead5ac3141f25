import { randomBytes } from "node:crypto";
import { Api } from "../e2e/support/index.ts";
import { audit } from "./audit.ts";
import { torment } from "./chaos.ts";
import { check, type Violation } from "./checker.ts";
import { Crowd, type CrowdSize } from "./crowd.ts";
import type { Ledger } from "./ledger.ts";
import { KILLS_IN_A_ROUND } from "./plan.ts";
import { FaultyProxy } from "./proxy.ts";
import { Random } from "./random.ts";
import { Victim } from "./victim.ts";

export interface Options extends CrowdSize {
  seed: string;
  kills: number;
  /** How many milliseconds the runs get to end after the last kill. */
  patience: number;
  /** A module to run in front of the Worker. */
  shim?: string;
}

export const FULL: Options = {
  seed: "1",
  runs: 200,
  real: 10,
  queues: 24,
  kills: 2 * KILLS_IN_A_ROUND,
  patience: 240_000,
};
export const SHORT: Options = {
  ...FULL,
  runs: 25,
  real: 5,
  queues: 6,
  kills: KILLS_IN_A_ROUND / 2,
};

export interface Report {
  violations: Violation[];
  runs: Ledger[];
  /** The times at which workerd was started. */
  starts: number[];
  faults: Record<string, number>;
}

export async function soak(options: Options): Promise<Report> {
  const random = new Random(options.seed);
  const worker = await Victim.reserve();
  const proxy = await FaultyProxy.start(worker.url, random.fork("proxy"));
  const crowd = new Crowd(new Api(proxy.url, worker.key), random);
  const tools = await crowd.serveTools();
  const webhooks = await crowd.serveWebhooks();
  const runner = await crowd.serveRunner();
  const secret = `whsec_${randomBytes(24).toString("base64")}`;
  const vars = {
    RUNNER_URL: runner.url,
    RUNNER_SECRET: secret,
    TOOLS_URL: tools.url,
    TOOLS_SECRET: secret,
    WEBHOOK_URL: webhooks.url,
    WEBHOOK_SECRET: secret,
  };
  try {
    await worker.start({ vars, shim: options.shim });
    crowd.start(options);
    const inflicted = await torment(worker, crowd, options.kills, random.fork("kills"));
    await crowd.windDown(options.patience);
    const runs = [...crowd.ledgers.values()];
    await audit(worker, runs);
    const { starts } = worker;
    const faults = { ...inflicted, ...proxy.counts };
    return { violations: check(runs, starts), runs, starts, faults };
  } finally {
    crowd.stop();
    proxy.stop();
    await Promise.all([worker.stop(), tools.stop(), webhooks.stop(), runner.stop()]);
  }
}
