// The real `runwarden run` and `runwarden pull`.

import assert from "node:assert/strict";
import { type ChildProcess, execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { ROOT, type Run } from "../tests/e2e/support/index.ts";
import { inScratchFolder } from "./resources.ts";

const CLI = process.env.RUNWARDEN_BIN ?? join(ROOT, "target/release/runwarden");

/** The command line that runs one of the benchmark's agents. */
export function node(file: string): string[] {
  const script = join(import.meta.dirname, file);
  return [process.execPath, "--disable-warning=ExperimentalWarning", script];
}

/** An older build may lack an option, and is then not measured with it. */
export function hasOption(option: string): boolean {
  return execFileSync(CLI, ["run", "--help"], { encoding: "utf8" }).includes(option);
}

interface Steps<T> {
  /** Fills the working folder before the supervisor starts. */
  prepare?(folder: string): void;
  /** Goes on while the supervisor runs. */
  work?(folder: string, supervisor: ChildProcess): Promise<T>;
}

/**
 * Supervises a run in a scratch folder, and gives the result of `work`. The supervisor must exit 0.
 * `--agent claude` starts the stand-in, never the real one.
 */
export function supervise<T>(run: Run, args: string[], steps: Steps<T> = {}): Promise<T> {
  return inScratchFolder(async (home) => {
    const cwd = join(home, "work");
    mkdirSync(cwd);
    steps.prepare?.(cwd);
    const words = node("claude.ts").map((word) => `'${word.replaceAll("'", "'\\''")}'`);
    writeFileSync(join(home, "claude"), `#!/bin/sh\nexec ${words.join(" ")}\n`, { mode: 0o755 });
    const env = {
      PATH: `${home}${delimiter}${process.env.PATH}`,
      HOME: home,
      RUNWARDEN_URL: run.api.url,
      RUNWARDEN_RUN_ID: run.runId,
      RUNWARDEN_AGENT_TOKEN: run.agentToken,
      RUNWARDEN_BRIDGE_TOKEN: run.bridgeToken,
    };
    const cli = spawn(CLI, ["run", "--quiet", "--dir", join(home, "state"), ...args], {
      cwd,
      env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    const exited = Promise.all([cli.stderr.toArray(), once(cli, "exit")]).then(([said, [code]]) =>
      assert.equal(code, 0, `runwarden run failed: ${said.join("")}`),
    );
    try {
      const [result] = await Promise.all([steps.work?.(cwd, cli), exited]);
      return result as T;
    } finally {
      cli.kill("SIGKILL");
    }
  });
}

/** Downloads a run's artifacts into a folder. */
export function pull({ api, runId }: Run, folder: string): Promise<unknown> {
  const env = { RUNWARDEN_URL: api.url, RUNWARDEN_API_KEY: api.key };
  return promisify(execFile)(CLI, ["pull", runId, folder], { env });
}
