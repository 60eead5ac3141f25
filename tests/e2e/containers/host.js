// Plays Cloudflare's part. A "container" is the image's command, run in a new, empty folder.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { freePort, ROOT } from "../support/index.ts";

const BINARY = process.env.RUNWARDEN_BIN ?? join(ROOT, "target/release/runwarden");
const DOCKERFILE = readFileSync(join(ROOT, "examples/containers/Dockerfile"), "utf8");
const ENTRYPOINT = JSON.parse(/^ENTRYPOINT (.*)$/m.exec(DOCKERFILE)[1]);
const EXPOSED = Number(/^EXPOSE (\d+)$/m.exec(DOCKERFILE)[1]);

/** The containers that one thread has had. */
export class Slot {
  containers = [];
  /** While this is set, a start fails with it. */
  refusal;
  /** How many answers the sandbox has had from the coordinator. */
  checks = 0;
  /** Each answer waits for this, and is lost if it throws. */
  onCheck = () => {};
  /** A container that is being destroyed stays up until this returns. */
  onDestroy = () => {};

  /** `etc` stands for the image's /etc/runwarden. */
  constructor(folder, etc) {
    this.folder = folder;
    this.etc = etc;
  }

  get current() {
    return this.containers.at(-1);
  }

  get running() {
    return this.current?.running ?? false;
  }

  async start(env) {
    if (this.refusal) throw new Error(this.refusal);
    const home = mkdtempSync(join(this.folder, "container-"));
    const port = await freePort();
    const args = ENTRYPOINT.slice(1).map((arg) =>
      arg
        .replace("/home/node", home)
        .replace("/etc/runwarden", this.etc)
        .replace(`0.0.0.0:${EXPOSED}`, `127.0.0.1:${port}`),
    );
    const child = spawn(BINARY, args, {
      cwd: home,
      env: { PATH: process.env.PATH, HOME: home, ...env },
      stdio: ["ignore", "ignore", process.env.RUNWARDEN_TEST_LOG ? "inherit" : "ignore"],
    });
    const container = { child, env, home, port, running: true };
    container.exited = once(child, "exit").finally(() => {
      container.running = false;
    });
    this.containers.push(container);
  }

  async wait() {
    const [code] = await this.current.exited;
    if (code !== 0) throw new Error(`Container exited with unexpected exit code: ${code ?? 137}`);
  }

  async fetch({ port, ...init }) {
    const notListening = () => {
      throw new Error("The container is not listening");
    };
    if (port !== EXPOSED) notListening();
    const reply = await fetch(`http://127.0.0.1:${this.current.port}/`, init).catch(notListening);
    return { status: reply.status, headers: [...reply.headers], body: await reply.text() };
  }

  async check() {
    this.checks++;
    await this.onCheck();
  }

  async destroy() {
    await this.onDestroy();
    await this.terminate();
  }

  /** SIGTERM makes `serve` end its supervisors too, which SIGKILL does only in a real container. */
  async terminate() {
    this.current?.child.kill("SIGTERM");
    await this.current?.exited;
  }
}

/** Serves the stand-in's calls to the slots, which are a Map by thread. */
export async function serveSlots(slots) {
  const server = createServer(async (request, response) => {
    try {
      const { thread, method, argument } = await json(request);
      response.end(JSON.stringify((await slots.get(thread)[method](argument)) ?? null));
    } catch (error) {
      response.writeHead(500).end(error.message);
    }
  });
  // workerd may reuse a connection just as Node closes it for being idle.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}
