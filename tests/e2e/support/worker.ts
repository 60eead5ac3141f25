import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { parse as parseToml } from "smol-toml";
import { Api, type Json, parse } from "./api.ts";
import { type Code, modulesOf, ROOT } from "./modules.ts";
import { freePort } from "./ports.ts";
import type { Receiver } from "./receiver.ts";

export const API_KEY = "test-api-key-0123456789abcdef";

const wrangler: Json = parseToml(readFileSync(join(ROOT, "wrangler.toml"), "utf8"));

export interface WorkerOptions extends Code {
  /** Variables and secrets. `API_KEY` is set unless it is given as `undefined`. */
  vars?: Record<string, Json>;
  /** Service bindings, such as `RUNNER`. */
  services?: Record<string, Receiver>;
  /** Serves the dashboard too, through Miniflare's proxy. Otherwise requests go direct. */
  assets?: boolean;
  /** With `false`, the R2 bucket `FILES` is not bound. */
  files?: boolean;
}

/** A built Worker on workerd, with storage that outlives the process. */
export class Worker extends Api {
  /** All that it has printed. Set `RUNWARDEN_TEST_LOG=1` to see it. */
  readonly logs: string[] = [];
  readonly storage = mkdtempSync(join(tmpdir(), "runwarden-"));
  #options: WorkerOptions = {};
  #miniflare?: Miniflare;

  static async start(options: WorkerOptions = {}): Promise<Worker> {
    const worker = new Worker(`http://127.0.0.1:${await freePort()}`, API_KEY);
    await worker.restart(options).catch(async (error) => {
      await worker.stop();
      throw error;
    });
    return worker;
  }

  /** `kill -9`: Miniflare ends workerd with SIGKILL. */
  async kill(): Promise<void> {
    const miniflare = this.#miniflare;
    this.#miniflare = undefined;
    await miniflare?.dispose();
  }

  /** Kills it, then starts it on the same port and storage. `changes` replace whole options. */
  async restart(changes: WorkerOptions = {}): Promise<void> {
    await this.kill();
    this.#options = { ...this.#options, ...changes };
    this.#miniflare = new Miniflare(this.#configure());
    await this.#miniflare.ready;
  }

  /** Kills it and deletes its storage. */
  async stop(): Promise<void> {
    await this.kill();
    rmSync(this.storage, { recursive: true, force: true });
  }

  /** Drops every object from memory, once its requests are done. */
  async evict(webSockets: "hibernate" | "close" = "hibernate"): Promise<void> {
    for (const id of this.objects()) {
      await this.#miniflare
        ?.unsafeEvictDurableObject(wrangler.name, "RunCoordinator", { id, webSockets })
        .catch((error) => {
          if (!/not currently running/.test(String(error))) throw error;
        });
    }
  }

  /** The R2 bucket `FILES`, until the next restart. */
  async bucket(): Promise<Json> {
    return this.#miniflare?.getR2Bucket("FILES");
  }

  /** The lines of `logs` that are JSON objects, parsed. */
  jsonLogs(): Json[] {
    return this.logs.map(parse).filter((line) => line && typeof line === "object");
  }

  /** The ids of the objects that have a database file. */
  objects(className = "RunCoordinator"): string[] {
    const files = readdirSync(this.storage, { recursive: true, encoding: "utf8" });
    const pattern = new RegExp(`-${className}/([0-9a-f]{64})\\.sqlite$`);
    return files.flatMap((file) => pattern.exec(file)?.[1] ?? []);
  }

  /** Where an object's database is. */
  file(id: string, className = "RunCoordinator"): string {
    return join(this.storage, "do", `${wrangler.name}-${className}`, `${id}.sqlite`);
  }

  /** Runs SQL on an object's file. Kill the Worker first: workerd expects to be alone with it. */
  sql(id: string, query: string, className = "RunCoordinator"): Json[] {
    const database = new DatabaseSync(this.file(id, className));
    try {
      return database.prepare(query).all();
    } finally {
      database.close();
    }
  }

  #configure() {
    const { vars, services = {}, assets, files = true } = this.#options;
    const address = { host: "127.0.0.1", port: Number(new URL(this.url).port) };
    const bindings = Object.entries({ API_KEY, ...vars }).filter(
      ([, value]) => value !== undefined,
    );
    return convertV4MiniflareOptions({
      name: wrangler.name,
      compatibilityDate: wrangler.compatibility_date,
      compatibilityFlags: wrangler.compatibility_flags ?? [],
      ...modulesOf(this.#options),
      bindings: Object.fromEntries(bindings),
      durableObjects: Object.fromEntries(
        wrangler.durable_objects.bindings.map(({ name, class_name }: Json) => [
          name,
          { className: class_name, useSQLite: true },
        ]),
      ),
      r2Buckets: files ? ["FILES"] : [],
      serviceBindings: Object.fromEntries(
        Object.entries(services).map(([name, receiver]) => [
          name,
          { external: { address: new URL(receiver.url).host, http: {} } },
        ]),
      ),
      ...(assets
        ? {
            ...address,
            assets: {
              directory: join(ROOT, wrangler.assets.directory),
              routerConfig: { has_user_worker: true },
            },
          }
        : { host: address.host, port: 0, unsafeDirectSockets: [address] }),
      resourcePersistencePath: this.storage,
      cf: false,
      telemetry: { enabled: false },
      handleStructuredLogs: ({ message }) => {
        this.logs.push(message);
        if (process.env.RUNWARDEN_TEST_LOG) console.error(message);
      },
    });
  }
}
