import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { parse as parseToml } from "smol-toml";
import { API_KEY, Api, freePort, modulesOf, ROOT } from "../e2e/support/index.ts";

const HOST = "127.0.0.1";

// Miniflare's own eviction begins with a call that blocks Node. Meanwhile nothing reads workerd's
// log, and under this load workerd fills the pipe, blocks too, and never answers. So a second
// Worker does the evicting.
const EVICTOR = `
  import unsafe from "workerd:unsafe";
  export default {
    async fetch(request, { THREADS }) {
      const { id, webSockets } = await request.json();
      const evicted = unsafe.evict(THREADS.get(THREADS.idFromString(id)), { webSockets });
      return evicted.then(() => Response.json(true), () => Response.json(false));
    },
  };`;

/** The built Worker on a workerd that can be killed, with storage and a port that outlive it. */
export class Victim extends Api {
  /** The time at which each start began. workerd was down just before each. */
  readonly starts: number[] = [];
  /** How many milliseconds the last start took. */
  bootTime = 0;
  readonly #storage = mkdtempSync(join(tmpdir(), "runwarden-soak-"));
  readonly #ports: [worker: number, evictor: number];
  #setUp: { vars: Record<string, string>; shim?: string } = { vars: {} };
  #miniflare?: Miniflare;

  private constructor(ports: [number, number]) {
    super(`http://${HOST}:${ports[0]}`, API_KEY);
    this.#ports = ports;
  }

  static async reserve(): Promise<Victim> {
    return new Victim([await freePort(), await freePort()]);
  }

  async start(setUp = this.#setUp): Promise<void> {
    this.#setUp = setUp;
    const began = Date.now();
    this.starts.push(began);
    this.#miniflare = new Miniflare(this.#configure());
    await this.#miniflare.ready;
    this.bootTime = Date.now() - began;
  }

  /** Miniflare ends workerd with SIGKILL. */
  async kill(): Promise<void> {
    await this.#miniflare?.dispose();
    this.#miniflare = undefined;
  }

  async stop(): Promise<void> {
    await this.kill();
    rmSync(this.#storage, { recursive: true, force: true });
  }

  threadObjects(): string[] {
    const files = readdirSync(this.#storage, { recursive: true, encoding: "utf8" });
    return files.flatMap((file) => /-RunCoordinator\/(\w{64})\.sqlite$/.exec(file)?.[1] ?? []);
  }

  /** Drops an object from memory. False if it was not in memory or stayed busy, or workerd is down. */
  evict(id: string, webSockets: "hibernate" | "close"): Promise<boolean> {
    const evictor = new Api(`http://${HOST}:${this.#ports[1]}`, "");
    const reply = evictor.request("POST", "/", { body: { id, webSockets } });
    return reply.then(({ body }) => body === true).catch(() => false);
  }

  #configure() {
    const { vars, shim } = this.#setUp;
    const wrangler = parseToml(readFileSync(join(ROOT, "wrangler.toml"), "utf8"));
    const compatibilityDate = String(wrangler.compatibility_date);
    const threads = { className: "RunCoordinator", useSQLite: true };
    const worker = {
      name: "runwarden",
      ...modulesOf({ shim }),
      bindings: { API_KEY, ...vars },
      r2Buckets: ["FILES"],
      durableObjects: {
        RUN_COORDINATOR: threads,
        RUN_INDEX: { ...threads, className: "RunIndex" },
      },
    };
    const evictor = {
      name: "evictor",
      modules: true,
      script: EVICTOR,
      compatibilityFlags: ["unsafe_module"],
      durableObjects: { THREADS: { ...threads, scriptName: worker.name } },
    };
    return convertV4MiniflareOptions({
      workers: [worker, evictor].map((options, index) => ({
        ...options,
        compatibilityDate,
        unsafeDirectSockets: [{ host: HOST, port: this.#ports[index] }],
      })),
      host: HOST,
      port: 0,
      resourcePersistencePath: this.#storage,
      cf: false,
      telemetry: { enabled: false },
      handleStructuredLogs: ({ message }) => {
        if (process.env.RUNWARDEN_TEST_LOG) console.error(message);
      },
    });
  }
}
