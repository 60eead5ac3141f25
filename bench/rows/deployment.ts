import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { BUILD } from "../../tests/e2e/support/index.ts";
import { bearer, send } from "../client.ts";
import { atMost } from "../figure.ts";
import { BUILT_FILES, type Endpoint, type WorkerName, withWorkers } from "../platform.ts";
import type { Row } from "../session.ts";
import { newFloor } from "./floor.ts";

export const size: Row = async () => {
  const upload = Buffer.concat(BUILT_FILES.map((file) => readFileSync(join(BUILD, file))));
  const runwarden = [gzipSync(upload).length / 1024];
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
