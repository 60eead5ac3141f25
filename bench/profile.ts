import { mkdirSync, writeFileSync } from "node:fs";
import type { Profiler } from "node:inspector";
import { join } from "node:path";
import { ROOT } from "../tests/e2e/support/index.ts";
import type { Endpoint } from "./platform.ts";

const FOLDER = "target/profiles";
const SHOWN = 25;

/** Samples a Worker's CPU while `work` runs, saves the profile and prints its hottest functions. */
export async function profile<T>(name: string, worker: Endpoint, work: () => Promise<T>) {
  const inspector = await worker.inspect();
  try {
    await inspector.call("Profiler.enable");
    await inspector.call("Profiler.setSamplingInterval", { interval: 200 });
    await inspector.call("Profiler.start");
    const result = await work();
    const { profile } = await inspector.call("Profiler.stop");
    const file = join(FOLDER, `${name}.cpuprofile`);
    mkdirSync(join(ROOT, FOLDER), { recursive: true });
    writeFileSync(join(ROOT, file), JSON.stringify(profile));
    console.error(`\n${file}\n${summarize(profile)}\n`);
    return result;
  } finally {
    inspector.close();
  }
}

function summarize({ nodes, samples = [] }: Profiler.Profile): string {
  const parents = new Map(nodes.flatMap((node) => node.children?.map((id) => [id, node]) ?? []));
  const hits = Map.groupBy(samples, (id) => id);
  const functions = new Map<string, { self: number; total: number }>();
  for (const node of nodes) {
    const count = hits.get(node.id)?.length ?? 0;
    const stack = new Set<string>();
    for (let frame: typeof node | undefined = node; frame; frame = parents.get(frame.id)) {
      stack.add(label(frame));
    }
    for (const name of stack) {
      const { self, total } = functions.get(name) ?? { self: 0, total: 0 };
      functions.set(name, {
        self: self + (name === label(node) ? count : 0),
        total: total + count,
      });
    }
  }
  const share = (count: number) => `${((100 * count) / samples.length).toFixed(1)}%`.padStart(7);
  const hottest = [...functions].sort(([, a], [, b]) => b.self - a.self).slice(0, SHOWN);
  const lines = hottest.map(([name, { self, total }]) => `${share(self)}${share(total)}  ${name}`);
  return [`   self  total  (${samples.length} samples)`, ...lines].join("\n");
}

function label({ callFrame }: Profiler.ProfileNode): string {
  return callFrame.functionName.replace(/::h[0-9a-f]{16}/, "").slice(0, 110) || "(anonymous)";
}
