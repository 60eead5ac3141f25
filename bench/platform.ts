import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { transformSync } from "esbuild";
import { convertV4MiniflareOptions, Miniflare, type V4ModuleDefinition } from "miniflare";
import { parse as parseToml } from "smol-toml";
import { API_KEY, Api, BUILD, freePort, ROOT } from "../tests/e2e/support/index.ts";
import { Inspector } from "./inspector.ts";
import { inScratchFolder } from "./resources.ts";
import type { Reading } from "./workers/meter.ts";

const BUILT_FILES = ["index.js", "index_bg.wasm"];

const EXAMPLE = resolve(ROOT, process.env.EXAMPLE_BUILD ?? "examples/custom-watchdog/build");
const SOURCES = join(import.meta.dirname, "workers");
const RUNWARDEN = { RUN_COORDINATOR: "RunCoordinator", RUN_INDEX: "RunIndex" };
const BASELINES = { FLOOR: "Floor", PER_EVENT: "PerEvent" };

interface Definition {
  main: string;
  objects: Record<string, string>;
  build?: string;
}

/**
 * Timed rows use the builds unchanged. Only rows that count something use the slower `metered`
 * ones.
 */
const WORKERS = {
  runwarden: { main: "index.js", objects: RUNWARDEN, build: BUILD },
  withTool: { main: "index.js", objects: RUNWARDEN, build: EXAMPLE },
  meteredWithTool: { main: "metered-runwarden.ts", objects: RUNWARDEN, build: EXAMPLE },
  metered: { main: "metered-runwarden.ts", objects: RUNWARDEN, build: BUILD },
  baselines: { main: "baselines.ts", objects: BASELINES },
  meteredBaselines: { main: "metered-baselines.ts", objects: BASELINES },
  bucket: { main: "bucket.ts", objects: {} },
} satisfies Record<string, Definition>;

export type WorkerName = keyof typeof WORKERS;

/** One Worker, on a socket of its own, with no proxy in between. */
export class Endpoint extends Api {
  readonly #inspectorUrl: string;

  constructor(port: number, inspectorUrl: string) {
    super(`http://127.0.0.1:${port}`, API_KEY);
    this.#inspectorUrl = inspectorUrl;
  }

  meter(): Promise<Reading> {
    return this.get("/meter");
  }

  inspect(): Promise<Inspector> {
    return Inspector.connect(this.#inspectorUrl);
  }
}

export type Endpoints<Names extends WorkerName[]> = { [Index in keyof Names]: Endpoint };

/** Runs `work` against the named Workers, all in one new workerd process with empty storage. */
export async function withWorkers<const Names extends WorkerName[], T>(
  names: Names,
  work: (endpoints: Endpoints<Names>, spawnedAt: number) => Promise<T>,
): Promise<T> {
  const inspectorPort = await freePort();
  const workers: ReturnType<typeof configure>[] = [];
  const endpoints: Endpoint[] = [];
  for (const [index, kind] of names.entries()) {
    const [name, port] = [`${kind}-${index}`, await freePort()];
    workers.push(configure(name, port, WORKERS[kind]));
    endpoints.push(new Endpoint(port, `ws://127.0.0.1:${inspectorPort}/core:user:${name}`));
  }
  return inScratchFolder(async (storage) => {
    const spawnedAt = performance.now();
    const miniflare = new Miniflare(
      convertV4MiniflareOptions({
        workers,
        host: "127.0.0.1",
        port: 0,
        inspectorPort,
        resourcePersistencePath: storage,
        cf: false,
        telemetry: { enabled: false },
        handleStructuredLogs: ({ message }) => {
          if (process.env.RUNWARDEN_TEST_LOG) console.error(message);
        },
      }),
    );
    try {
      await miniflare.ready;
      return await work(endpoints as Endpoints<Names>, spawnedAt);
    } finally {
      await miniflare.dispose();
    }
  });
}

function configure(name: string, port: number, { main, objects, build }: Definition) {
  const wrangler = parseToml(readFileSync(join(ROOT, "wrangler.toml"), "utf8"));
  const modules = [...sources(), ...(build ? built(build) : [])];
  const isMain = (module: V4ModuleDefinition) => Number(module.path === join(SOURCES, main));
  return {
    name,
    compatibilityDate: String(wrangler.compatibility_date),
    modules: modules.sort((a, b) => isMain(b) - isMain(a)),
    modulesRoot: SOURCES,
    bindings: { API_KEY },
    r2Buckets: ["FILES"],
    durableObjects: Object.fromEntries(
      Object.entries(objects).map(([binding, className]) => [
        binding,
        { className, useSQLite: true },
      ]),
    ),
    unsafeDirectSockets: [{ host: "127.0.0.1", port }],
  };
}

function sources(): V4ModuleDefinition[] {
  const files = readdirSync(SOURCES).filter((file) => !file.endsWith(".d.ts"));
  return files.map((file) => {
    const path = join(SOURCES, file);
    const { code } = transformSync(readFileSync(path), { loader: "ts" });
    return { type: "ESModule", path, contents: code };
  });
}

function built(folder: string): V4ModuleDefinition[] {
  return BUILT_FILES.map((file) => {
    const [path, contents] = [join(SOURCES, file), readFileSync(join(folder, file))];
    return file.endsWith(".wasm")
      ? { type: "CompiledWasm", path, contents }
      : { type: "ESModule", path, contents: contents.toString() };
  });
}
