// The two ways from an agent's stdout to a coordinator: `runwarden run`, and a streamed response.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Receiver, ROOT } from "../tests/e2e/support/index.ts";
import { send, streamUrl } from "./client.ts";
import type { Endpoint } from "./platform.ts";

const CLI = process.env.RUNWARDEN_BIN ?? join(ROOT, "target/release/runwarden");
const AGENT = ["--disable-warning=ExperimentalWarning", join(import.meta.dirname, "agent.ts")];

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
  const env = {
    PATH: process.env.PATH,
    RUNWARDEN_URL: worker.url,
    RUNWARDEN_RUN_ID: run.runId,
    RUNWARDEN_AGENT_TOKEN: run.agentToken,
    RUNWARDEN_BRIDGE_TOKEN: run.bridgeToken,
  };
  const play = async (load: Load) => {
    const cwd = mkdtempSync(join(tmpdir(), "runwarden-bench-"));
    const flags = ["--quiet", "--format", "ag-ui", "--dir", cwd, ...options];
    const args = ["run", ...flags, "--", process.execPath, ...agentArgs(load)];
    const cli = spawn(CLI, args, { cwd, env, stdio: ["ignore", "ignore", "pipe"] });
    const [said, [code]] = await Promise.all([cli.stderr.toArray(), once(cli, "exit")]).finally(
      () => rmSync(cwd, { recursive: true }),
    );
    assert.equal(code, 0, `runwarden run failed: ${said.join("")}`);
    assertWhole(await run.record(), load);
  };
  return { streamUrl: streamUrl(run), play };
}

export async function streamed(baselines: Endpoint): Promise<Feed> {
  const url = `${baselines.url}/per-event/${randomUUID()}`;
  const play = async (load: Load) => {
    const runner = await Receiver.start((_, response) => {
      const agent = spawn(process.execPath, agentArgs(load), { stdio: ["ignore", "pipe", 2] });
      agent.stdout?.pipe(response);
      response.on("close", () => agent.kill());
    });
    const record = await send(`${url}/run`, {}, runner.url).finally(() => runner.stop());
    assertWhole(JSON.parse(String(record)), load);
  };
  return { streamUrl: `${url}/stream?`, play };
}

function agentArgs({ events, perSecond = Number.POSITIVE_INFINITY }: Load): string[] {
  return [...AGENT, String(events), String(perSecond)];
}

function assertWhole(record: { status: string; lastSeq: number }, load: Load): void {
  assert.equal(record.status, "completed");
  assert.ok(record.lastSeq > load.events, `only ${record.lastSeq + 1} events were stored`);
}
