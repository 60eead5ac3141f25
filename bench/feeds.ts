// The two ways from an agent's stdout to a coordinator: `runwarden run`, and a streamed response.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { Receiver } from "../tests/e2e/support/index.ts";
import { send, streamUrl } from "./client.ts";
import type { Endpoint } from "./platform.ts";
import { node, supervise } from "./supervisor.ts";

export interface Load {
  events: number;
  /** Events per second. By default the agent writes as fast as its output is read. */
  perSecond?: number;
}

/** A run that is ready for viewers, and whose agent has not started. */
export interface Feed {
  streamUrl: string;
  /** Runs the agent until the coordinator has the run as completed. */
  play(load: Load): Promise<void>;
}

export async function supervised(worker: Endpoint, options: string[] = []): Promise<Feed> {
  const run = await worker.createRun({ launch: false });
  const play = async (load: Load) => {
    await supervise(run, ["--format", "ag-ui", ...options, "--", ...commandLine(load)]);
    assertWhole(await run.record(), load);
  };
  return { streamUrl: streamUrl(run), play };
}

export async function streamed(baselines: Endpoint): Promise<Feed> {
  const url = `${baselines.url}/per-event/${randomUUID()}`;
  const play = async (load: Load) => {
    const runner = await Receiver.start((_, response) => {
      const [program, ...args] = commandLine(load);
      const agent = spawn(String(program), args, { stdio: ["ignore", "pipe", 2] });
      agent.stdout?.pipe(response);
      response.on("close", () => agent.kill());
    });
    const record = await send(`${url}/run`, {}, runner.url).finally(() => runner.stop());
    assertWhole(JSON.parse(String(record)), load);
  };
  return { streamUrl: `${url}/stream?`, play };
}

function commandLine({ events, perSecond = Number.POSITIVE_INFINITY }: Load): string[] {
  return [...node("agent.ts"), String(events), String(perSecond)];
}

function assertWhole(record: { status: string; lastSeq: number }, load: Load): void {
  assert.equal(record.status, "completed");
  assert.ok(record.lastSeq > load.events, `only ${record.lastSeq + 1} events were stored`);
}
