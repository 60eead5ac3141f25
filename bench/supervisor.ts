// A real `runwarden run`.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { ROOT, type Run } from "../tests/e2e/support/index.ts";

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

/**
 * Supervises a run in a scratch folder, and does `work` meanwhile. The supervisor must exit 0.
 * `--agent claude` starts the stand-in, never the real one.
 */
export async function supervise<T>(
  run: Run,
  args: string[],
  work?: (folder: string) => Promise<T>,
): Promise<T> {
  const cwd = mkdtempSync(join(tmpdir(), "runwarden-bench-"));
  const words = node("claude.ts").map((word) => `'${word.replaceAll("'", "'\\''")}'`);
  writeFileSync(join(cwd, "claude"), `#!/bin/sh\nexec ${words.join(" ")}\n`, { mode: 0o755 });
  const env = {
    PATH: `${cwd}${delimiter}${process.env.PATH}`,
    RUNWARDEN_URL: run.api.url,
    RUNWARDEN_RUN_ID: run.runId,
    RUNWARDEN_AGENT_TOKEN: run.agentToken,
    RUNWARDEN_BRIDGE_TOKEN: run.bridgeToken,
  };
  const cli = spawn(CLI, ["run", "--quiet", "--dir", cwd, ...args], {
    cwd,
    env,
    stdio: ["ignore", "ignore", "pipe"],
  });
  const exited = Promise.all([cli.stderr.toArray(), once(cli, "exit")]).then(([said, [code]]) =>
    assert.equal(code, 0, `runwarden run failed: ${said.join("")}`),
  );
  try {
    const [result] = await Promise.all([work?.(cwd), exited]);
    return result as T;
  } finally {
    cli.kill("SIGKILL");
    rmSync(cwd, { recursive: true, force: true });
  }
}
