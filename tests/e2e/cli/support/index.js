import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { EventSchema } from "@ag-ui/core/schemas";
import { freePort, ROOT, Run, until, Worker } from "../../support/index.ts";

export * from "../../support/index.ts";
export { GATEWAY_REFUSALS, startProxy } from "./proxy.js";

const BINARY = process.env.RUNWARDEN_BIN ?? join(ROOT, "target/release/runwarden");

export const PUBLISH = { name: "publish", description: "Publishes the work", via: "app" };

export const together = (name, tests) => describe(name, { concurrency: 4 }, tests);

export async function startWorker(options, t = { after }) {
  const worker = await Worker.start(options);
  t.after(() => worker.stop());
  return worker;
}

/**
 * Starts a Worker for each entry of `variants`. Call it before the file declares any test: Node runs
 * the file's `after` hooks once the tests declared so far have ended, and so may stop a later Worker.
 */
export async function startWorkers(variants, optionsOf) {
  const workers = {};
  for (const [name, variant] of Object.entries(variants)) {
    workers[name] = await startWorker(optionsOf(variant));
  }
  return workers;
}

/** A scratch folder in which the CLI runs. Its processes end with the test. */
export class Sandbox {
  folder = mkdtempSync(join(tmpdir(), "runwarden-cli-"));
  #started = [];

  constructor(t, binary = BINARY) {
    this.binary = binary;
    t.after(async () => {
      await Promise.all(this.#started.map((cli) => cli.stop()));
      rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
    });
  }

  path = (name) => join(this.folder, name);
  has = (name) => existsSync(this.path(name));
  read = (name) => readFileSync(this.path(name), "utf8");
  write = (name, text = "", options = {}) => writeFileSync(this.path(name), text, options);

  /** Waits for a file with something in it. */
  async written(name, timeout) {
    return (await until(() => this.has(name) && this.read(name), { timeout })).trim();
  }

  /** Installs the stand-in of claude.js, which writes to `prompt`. Gives the PATH that finds it. */
  installClaude() {
    const words = [process.execPath, join(import.meta.dirname, "claude.js"), this.path("prompt")];
    const script = `#!/bin/sh\nexec ${words.map((word) => `'${word}'`).join(" ")}`;
    this.write("claude", script, { mode: 0o755 });
    return `${this.folder}:${process.env.PATH}`;
  }

  start(args, env = {}, wrapper = []) {
    const [program, ...rest] = [...wrapper, this.binary, ...args];
    const base = { PATH: process.env.PATH, HOME: this.folder };
    const cli = new Cli(spawn(program, rest, { cwd: this.folder, env: { ...base, ...env } }));
    this.#started.push(cli);
    return cli;
  }

  /** `runwarden run`, joining a run. */
  join(run, args, env = {}, wrapper = []) {
    const access = {
      RUNWARDEN_URL: run.api.url,
      RUNWARDEN_RUN_ID: run.runId,
      RUNWARDEN_AGENT_TOKEN: run.agentToken,
      RUNWARDEN_BRIDGE_TOKEN: run.bridgeToken,
    };
    return this.start(["run", ...args], { ...access, ...env }, wrapper);
  }

  /** `runwarden run`, creating a run. */
  async create(worker, args, env = {}) {
    const access = { RUNWARDEN_URL: worker.url, RUNWARDEN_API_KEY: worker.key };
    const cli = this.start(["run", ...args], { ...access, ...env });
    const [, runId] = await cli.says(/^runwarden: run (\S+)$/m);
    return { cli, run: new Run(worker, { runId }) };
  }

  /** `runwarden serve`, for a runner from `planRunner`. */
  async serve({ port, secret }, config, args = [], env = {}) {
    const options = ["--config", config, "--listen", `127.0.0.1:${port}`, "--dir", "runner"];
    const cli = this.start(["serve", ...options, ...args], { RUNNER_SECRET: secret, ...env });
    await cli.says(/listening on/);
    return cli;
  }
}

class Cli {
  stdout = "";
  stderr = "";

  constructor(child) {
    this.child = child;
    child.stdin.on("error", () => {});
    child.stdout.setEncoding("utf8").on("data", (text) => {
      this.stdout = (this.stdout + text).slice(-100_000);
    });
    child.stderr.setEncoding("utf8").on("data", (text) => {
      this.stderr += text;
    });
    this.exited = once(child, "exit");
    /** The exit code, or the signal's name, once all output has been read. */
    this.ended = once(child, "close").then(([code, signal]) => code ?? signal);
  }

  says(pattern) {
    const describe = () => `${pattern} in: ${this.stderr}`;
    return until(() => pattern.exec(this.stderr), { describe });
  }

  async exits(code) {
    assert.equal(await this.ended, code, this.stderr);
  }

  /** It exits 125 with one line. */
  async refuses(pattern) {
    await this.exits(125);
    assert.match(this.stderr, /^runwarden: .*\n$/);
    assert.match(this.stderr, pattern);
  }

  async stop() {
    this.child.kill();
    const insist = setInterval(() => this.child.kill(), 500);
    await this.exited;
    clearInterval(insist);
  }
}

/** A new run, supervised in a new sandbox. */
export async function supervise(t, worker, args, { body, config, env } = {}) {
  const box = new Sandbox(t);
  const run = await worker.createRun(body);
  if (config) box.write("runwarden.toml", config);
  return { box, run, cli: box.join(run, args, env) };
}

/** A port and a secret for `serve`, and the variables that tell a Worker of them. */
export async function planRunner() {
  const port = await freePort();
  const secret = `whsec_${randomBytes(24).toString("base64")}`;
  const url = `http://127.0.0.1:${port}/`;
  return { port, secret, url, vars: { RUNNER_URL: url, RUNNER_SECRET: secret } };
}

export const sh = (script) => ["--", "sh", "-c", script];

/** A shell command that waits until a file exists. */
export const gate = (name) => `until [ -e ${name} ]; do sleep 0.05; done`;

/** Arguments that run a function, which sees only the exports of kit.js, as the agent. */
export function script(format, agent) {
  const kit = JSON.stringify(new URL("kit.js", import.meta.url));
  const source = `await (${agent})(await import(${kit}))`;
  return ["--format", format, "--", process.execPath, "--input-type=module", "-e", source];
}

/** The scripted agent of acp-agent.js, as a command and as arguments of `runwarden run`. */
export const ACP_AGENT = [process.execPath, join(import.meta.dirname, "acp-agent.js")];
export const acp = (prompt) => ["--format", "acp", "--prompt", prompt, "--", ...ACP_AGENT];

export const ofType = (chunks, type) => chunks.filter((chunk) => chunk.type === type);
export const values = (chunks, name) => chunks.filter((c) => c.name === name).map((c) => c.value);
export const output = (chunks) => values(chunks, "agent.output").map(({ text }) => text);
export const warnings = (chunks) => values(chunks, "supervisor.warning").map(({ code }) => code);

/** Waits for a chunk in the log, late or not. */
export const logged = (run, matches) =>
  until(async () => (await run.chunks({ late: true })).find(matches), { interval: 100 });

export function isAlive(pid) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

/** Plays a log to the official client, which checks its order, and gives the messages it builds. */
export async function acceptedMessages(chunks) {
  for (const chunk of chunks) EventSchema.parse(chunk);
  const body = chunks.map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`).join("");
  const fetch = async () =>
    new Response(body, { headers: { "content-type": "text/event-stream" } });
  const agent = new HttpAgent({ url: "http://127.0.0.1/unused", fetch });
  await agent.runAgent();
  return agent.messages;
}
