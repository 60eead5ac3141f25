// The rows that move files through R2.

import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { check, sleep, until } from "../../tests/e2e/support/index.ts";
import { open, send } from "../client.ts";
import { atMost, ratioAtLeast } from "../figure.ts";
import { type Endpoint, withWorkers } from "../platform.ts";
import { number } from "../report.ts";
import { inScratchFolder, peakMemory } from "../resources.ts";
import { type Row, rate } from "../session.ts";
import { hasOption, pull, supervise } from "../supervisor.ts";

const MB = 1e6;
const MIB = 1 << 20;
const NAME = "large.bin";
/** The baseline's parts are as large as the coordinator's. */
const PART_BYTES = 16 * MIB;

/** A file's way up and down, in MB/s. */
interface Trip {
  up: number;
  down: number;
}

/** It takes one round by default, because the simulated R2 needs minutes for that. */
export const artifact: Row = (session) =>
  withWorkers(["metered", "bucket"], ([worker, bucket]) =>
    inScratchFolder(async (folder) => {
      if (!hasOption("--artifact")) return [];
      const mebibytes = session.size(1024, 2);
      const large = writeRandomFile(join(folder, "large"), mebibytes);
      const small = writeRandomFile(join(folder, "small"), session.size(17, 1));
      const { ours, plain } = await session.interleave<"ours" | "plain", Trip & { peak?: number }>(
        worker,
        1,
        {
          ours: (isWarmUp) => throughRunwarden(worker, isWarmUp ? small : large),
          plain: (isWarmUp) => throughBucket(bucket, isWarmUp ? small : large),
        },
      );
      const speed = (work: string, way: keyof Trip) => ({
        work,
        unit: "MB/s",
        runwarden: ours.map((trip) => trip[way]),
        baseline: { name: "bucket", samples: plain.map((trip) => trip[way]) },
        target: ratioAtLeast(0.7),
      });
      return [
        speed(`An artifact of ${mebibytes} MiB, up through \`runwarden run\``, "up"),
        speed("The same, down through `runwarden pull`", "down"),
        {
          work: "The supervisor's peak memory",
          unit: "MB",
          runwarden: [Math.max(...ours.map(({ peak }) => Number(peak))) / MB],
          target: atMost(100),
        },
        {
          work: "Wasm memory afterwards",
          unit: "MB",
          runwarden: [(await worker.meter()).wasmBytes / MB],
          target: atMost(64),
        },
      ];
    }),
  );

export const unchangedFolder: Row = (session) =>
  withWorkers(["metered"], async ([worker]) => {
    if (!hasOption("--checkpoint")) return [];
    const count = session.size(50_000, 20);
    const interval = session.size(2000, 200);
    const run = await worker.createRun();
    const saved = (checkpoints: number) =>
      until(async () => (await worker.meter()).uploadsFinished >= checkpoints, {
        timeout: 180_000,
      });
    // The agent ends when it is signalled, since a file to wait for would be a change.
    const agent = ["sh", "-c", "trap 'exit 0' USR1; echo $$ >pid; while sleep 0.1; do :; done"];
    const before = await supervise(run, ["--checkpoint", `${interval}ms`, "--", ...agent], {
      prepare: (folder) => writeSourceTree(folder, count),
      async work(folder) {
        await saved(1);
        const first = await worker.meter();
        // A change must be saved, or uploading nothing would prove nothing.
        const changedAt = performance.now();
        fs.appendFileSync(join(folder, "src/0/0.ts"), "// changed\n");
        await saved(2);
        const second = await worker.meter();
        await sleep(session.size(2 * (performance.now() - changedAt), 0));
        process.kill(Number(fs.readFileSync(join(folder, "pid"), "utf8")), "SIGUSR1");
        return { first, second };
      },
    });
    const after = await worker.meter();
    return [
      {
        work: `A folder of ${number(count)} files: uploaded for its first checkpoint`,
        unit: "MB",
        runwarden: [before.first.uploadedBytes / MB],
      },
      {
        work: "Uploaded while it is unchanged, and at the run's end",
        unit: "B",
        runwarden: [after.uploadedBytes - before.second.uploadedBytes],
        target: atMost(0),
      },
    ];
  });

async function throughRunwarden(worker: Endpoint, file: string) {
  const { size } = fs.statSync(file);
  const run = await worker.createRun();
  let peak = 0;
  const up = await rate(size / MB, async () => {
    peak = await supervise(run, ["--artifact", NAME, "--", "ln", file, NAME], {
      work: (_, supervisor) => peakMemory(supervisor),
    });
  });
  const down = await inScratchFolder(async (folder) => {
    const speed = await rate(size / MB, () => pull(run, folder));
    assert.equal(fs.statSync(join(folder, NAME)).size, size);
    return speed;
  });
  await until(async () => (await worker.request("DELETE", run.path)).status < 300);
  return { up, down, peak };
}

async function throughBucket(bucket: Endpoint, file: string): Promise<Trip> {
  const { size } = fs.statSync(file);
  const path = `/${randomUUID()}`;
  const up = await rate(size / MB, async () => {
    const post = async (to: string, body: string | Buffer) =>
      JSON.parse(String(await send(bucket.url + to, {}, body)));
    const upload = `${path}/${await post(path, "")}`;
    const parts: unknown[] = [];
    for await (const part of fs.createReadStream(file, { highWaterMark: PART_BYTES })) {
      parts.push(await post(`${upload}/${parts.length + 1}`, part));
    }
    await post(upload, JSON.stringify(parts));
  });
  const down = await inScratchFolder(async (folder) => {
    const copy = join(folder, NAME);
    const speed = await rate(size / MB, async () =>
      pipeline(await open(bucket.url + path), fs.createWriteStream(copy, { highWaterMark: MIB })),
    );
    assert.equal(fs.statSync(copy).size, size);
    return speed;
  });
  await check(bucket.request("DELETE", path));
  return { up, down };
}

function writeRandomFile(path: string, mebibytes: number): string {
  for (let left = mebibytes; left > 0; left--) fs.appendFileSync(path, randomBytes(MIB));
  return path;
}

/** Writes small files that differ, a hundred to a folder. */
function writeSourceTree(root: string, count: number): void {
  for (let index = 0; index < count; index++) {
    const folder = join(root, "src", String(Math.floor(index / 100)));
    if (index % 100 === 0) fs.mkdirSync(folder, { recursive: true });
    const line = `export const id${index} = "${randomUUID()}";\n`;
    fs.writeFileSync(join(folder, `${index}.ts`), line.repeat(10));
  }
}
