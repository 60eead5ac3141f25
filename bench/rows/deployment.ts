import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { BUILD } from "../../tests/e2e/support/index.ts";
import { bearer, send } from "../client.ts";
import { atMost } from "../figure.ts";
import { type Endpoint, type WorkerName, withWorkers } from "../platform.ts";
import { inScratchFolder } from "../resources.ts";
import type { Row } from "../session.ts";
import { newFloor } from "./floor.ts";

/** wrangler bundles the build again, so only its own figure is the size of the upload. */
function uploadedKib(): Promise<number> {
  return inScratchFolder(async (cwd) => {
    // The project's own settings would make a new build, instead of measuring this one.
    const settings = { name: "runwarden", main: join(BUILD, "index.js") };
    writeFileSync(join(cwd, "wrangler.json"), JSON.stringify(settings));
    const said = execFileSync("wrangler", ["deploy", "--dry-run", "--latest"], {
      cwd,
      encoding: "utf8",
      stdio: "pipe",
    });
    const [, kib] = /gzip: ([\d.]+) KiB/.exec(said) ?? [];
    if (!kib) throw new Error(`wrangler gave no size:\n${said}`);
    return Number(kib);
  });
}

export const size: Row = async () => {
  const runwarden = [await uploadedKib()];
  return [{ work: "The deployed Worker, gzipped", unit: "KiB", runwarden, target: atMost(550) }];
};

/** Each sample is a new workerd process, since that is when it loads its Workers. */
export const coldStart: Row = async (session) => {
  const start = (name: WorkerName, create: (worker: Endpoint) => Promise<unknown>) =>
    withWorkers([name], async ([worker], spawnedAt) => {
      const readyAt = performance.now();
      await create(worker);
      return { whole: performance.now() - spawnedAt, request: performance.now() - readyAt };
    });
  const createRun = (worker: Endpoint) => send(`${worker.url}/runs`, bearer(worker.key), "{}");
  const ours: Record<"whole" | "request", number>[] = [];
  const theirs: typeof ours = [];
  for (let round = 0; round < session.rounds(9); round++) {
    ours.push(await start("runwarden", createRun));
    theirs.push(await start("baselines", newFloor));
  }
  const parts = [
    ["whole", "Cold start: from starting workerd to the first run created"],
    ["request", "Cold start: that first request alone"],
  ] as const;
  return parts.map(([part, work]) => ({
    work,
    unit: "ms",
    runwarden: ours.map((sample) => sample[part]),
    baseline: { name: "floor", samples: theirs.map((sample) => sample[part]) },
  }));
};
