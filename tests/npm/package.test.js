// Follows docs/npm.md in an empty folder. scripts/test-npm packs the tarball and runs this.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, before, test } from "node:test";
import { promisify } from "node:util";
import { freePort, ROOT, until } from "../e2e/support/index.ts";

const KEY = "a-key-for-the-package-0123456789";
const scratch = fs.mkdtempSync(join(tmpdir(), "runwarden-npm-"));
const project = join(scratch, "my project");
const installed = join(project, "node_modules/runwarden");
const env = { ...process.env, PATH: join(scratch, "bin"), NODE_TEST_CONTEXT: undefined };
after(() => fs.rmSync(scratch, { recursive: true, force: true }));

const write = (name, text) => fs.writeFileSync(join(project, name), text);

async function run(program, args, vars) {
  const options = { cwd: project, env: { ...env, ...vars } };
  const { stdout } = await promisify(execFile)(program, args, options).catch((error) =>
    assert.fail(`${error.message}\n${error.stdout}`),
  );
  return stdout;
}

/** The code block of docs/npm.md whose first line is a comment with this file name. */
function fromDoc(name) {
  const doc = fs.readFileSync(join(ROOT, "docs/npm.md"), "utf8");
  const blocks = [...doc.matchAll(/^```\w+\n(.*?)^```$/gms)].map((match) => match[1]);
  const block = blocks.find((text) => text.split("\n")[0].endsWith(` ${name}`));
  assert.ok(block, `docs/npm.md does not show ${name}`);
  return block;
}

/** Lends the project a package that a user would install, to save downloading it. */
function lend(name) {
  const place = join(project, "node_modules", name);
  fs.mkdirSync(dirname(place), { recursive: true });
  fs.symlinkSync(join(ROOT, "node_modules", name), place);
}

async function typeCheck(name, files, options) {
  const compilerOptions = { strict: true, noEmit: true, target: "es2023", ...options };
  write(`tsconfig.${name}.json`, JSON.stringify({ compilerOptions, files }));
  await run("tsc", ["--project", `tsconfig.${name}.json`]);
}

before(async () => {
  fs.mkdirSync(project);
  fs.mkdirSync(env.PATH);
  // These programs are all that is on PATH. wrangler and tsc are the repository's pinned ones.
  for (const name of ["node", "npm", "sh", "wrangler", "tsc"]) {
    const path = process.env.PATH.split(":").map((folder) => join(folder, name));
    fs.symlinkSync(path.find(fs.existsSync), join(env.PATH, name));
  }
  assert.equal(await run("sh", ["-c", "command -v cargo || command -v rustc || true"]), "");

  write("package.json", JSON.stringify({ private: true, type: "module" }));
  const flags = ["--prefer-offline", "--no-audit", "--no-fund"];
  await run("npm", ["install", ...flags, process.env.RUNWARDEN_TARBALL]);
  for (const name of ["wrangler.toml", "first-run.ts", "hooks.ts"]) write(name, fromDoc(name));
  write("worker.ts", 'export { default, RunCoordinator, RunIndex } from "runwarden/worker";');
});

test("it installs with one dependency, and with its licences", () => {
  const names = fs.readdirSync(join(project, "node_modules")).filter((name) => name[0] !== ".");
  assert.deepEqual(names, ["runwarden", "standardwebhooks"]);
  for (const name of ["README.md", "docs/npm.md", "LICENSE-MIT", "LICENSE-APACHE"]) {
    assert.ok(fs.existsSync(join(installed, name)), name);
  }
  const others = fs.readFileSync(join(installed, "THIRD-PARTY-LICENSES"), "utf8");
  for (const name of ["serde", "worker", "preact"])
    assert.match(others, RegExp(`^${name} \\d`, "m"));
});

test("every entry point has its code and its types", async () => {
  const { exports } = JSON.parse(fs.readFileSync(join(installed, "package.json"), "utf8"));
  for (const file of Object.values(exports).flatMap(Object.values)) {
    assert.ok(fs.existsSync(join(installed, file)), file);
  }
  // The chat adapters load without the libraries whose clients they serve.
  await run("node", ["--eval", 'import("runwarden/ai"); import("runwarden/tanstack")']);
});

test("it passes tsc for browsers, Node and Workers", async () => {
  fs.copyFileSync(join(import.meta.dirname, "types.ts"), join(project, "types.ts"));
  const bundled = { module: "preserve", moduleResolution: "bundler" };
  await typeCheck("browser", ["types.ts"], { ...bundled, lib: ["es2023", "dom"], types: [] });

  lend("@types/node");
  const node = { module: "nodenext", lib: ["esnext"], types: ["node"], skipLibCheck: true };
  write("chat.ts", 'export * as ai from "runwarden/ai"; export * as t from "runwarden/tanstack";');
  await typeCheck("node", ["types.ts", "first-run.ts", "chat.ts"], node);

  lend("@cloudflare/workers-types");
  lend("@cloudflare/containers");
  write("sandbox.ts", 'export * from "runwarden/containers";');
  const workers = { lib: ["es2023"], types: ["@cloudflare/workers-types"], skipLibCheck: true };
  const files = ["types.ts", "hooks.ts", "worker.ts", "sandbox.ts"];
  await typeCheck("workers", files, { ...bundled, ...workers });
});

test("a user's own module that exports the Worker is ready to deploy", async () => {
  const said = await run("wrangler", ["deploy", "worker.ts", "--dry-run", "--outdir", "out"]);
  assert.match(said, /RUN_COORDINATOR/);
  assert.ok(fs.readdirSync(join(project, "out")).some((name) => name.endsWith(".wasm")));
});

test("under wrangler dev it serves the dashboard, and completes a run", async (t) => {
  write(".dev.vars", `API_KEY=${KEY}\n`);
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const args = ["dev", "--ip", "127.0.0.1", "--port", String(port), "--inspector-port", "0"];
  const wrangler = spawn("wrangler", args, { cwd: project, env, detached: true, stdio: "pipe" });
  const closed = once(wrangler, "close");
  t.after(async () => {
    if (wrangler.exitCode === null) process.kill(-wrangler.pid);
    await closed;
  });
  let output = "";
  for (const stream of [wrangler.stdout, wrangler.stderr])
    stream.on("data", (text) => (output += text));
  const isReady = () => {
    assert.equal(wrangler.exitCode, null, output);
    return output.includes("Ready on");
  };
  await until(isReady, { timeout: 120_000, describe: () => `wrangler, which said: ${output}` });
  assert.doesNotMatch(output, /WARNING/);

  const page = await fetch(url);
  assert.match(page.headers.get("content-security-policy"), /default-src 'none'/);
  const assets = [...(await page.text()).matchAll(/(?:src|href)="([^"]+)"/g)].map((m) => m[1]);
  assert.ok(assets.some((name) => name.endsWith("dashboard.js")));
  for (const name of assets) {
    const served = await (await fetch(new URL(name, url))).text();
    assert.ok(served === fs.readFileSync(join(ROOT, "dashboard/dist", name), "utf8"), name);
  }

  const printed = await run("node", ["first-run.ts"], {
    RUNWARDEN_URL: url,
    RUNWARDEN_API_KEY: KEY,
  });
  assert.equal(printed, "0 TEXT_MESSAGE_CHUNK\n1 RUN_FINISHED\ncompleted\n");
});
