// Disk space and memory of the processes that the benchmark starts.

import assert from "node:assert/strict";
import type { ChildProcess } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { sleep } from "../tests/e2e/support/index.ts";

export async function inScratchFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), "runwarden-bench-"));
  try {
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Waits for a process to exit, and gives the last peak of resident bytes that Linux reported. */
export async function peakMemory(child: ChildProcess): Promise<number> {
  let kibibytes = 0;
  while (child.exitCode === null && child.signalCode === null) {
    // The file is there until Node has reaped the process, but without this line once it has died.
    const status = readFileSync(`/proc/${child.pid}/status`, "utf8");
    kibibytes = Number(/^VmHWM:\s*(\d+) kB/m.exec(status)?.[1] ?? kibibytes);
    await sleep(20);
  }
  assert.ok(kibibytes > 0, "the process's memory was never read");
  return 1024 * kibibytes;
}
