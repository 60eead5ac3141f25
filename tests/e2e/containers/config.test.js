// As much of a deploy as wrangler can check without Docker or an account.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { stripVTControlCharacters } from "node:util";
import { BUILD, ROOT } from "../support/index.ts";

const EXAMPLE = join(ROOT, "examples/containers");

test("wrangler accepts the example's config and bundles its Worker", (t) => {
  const folder = mkdtempSync(join(tmpdir(), "runwarden-containers-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const project = join(folder, "examples/containers");
  for (const file of ["wrangler.toml", "worker.ts", "Dockerfile"]) {
    cpSync(join(EXAMPLE, file), join(project, file));
  }
  mkdirSync(join(project, "node_modules/runwarden/dashboard"), { recursive: true });

  const args = [
    ...["deploy", "--dry-run", "--containers-rollout=none", "--outdir", "out"],
    ...["--alias", `runwarden/worker:${join(BUILD, "index.js")}`],
    ...["--alias", `runwarden/containers:${join(ROOT, "npm/src/containers/index.ts")}`],
  ];
  const { status, stdout, stderr } = spawnSync(join(ROOT, "node_modules/.bin/wrangler"), args, {
    cwd: project,
    encoding: "utf8",
    // The last two keep wrangler from reporting usage and from looking for a newer version.
    env: {
      PATH: process.env.PATH,
      HOME: folder,
      WRANGLER_SEND_METRICS: "false",
      WRANGLER_HIDE_BANNER: "true",
    },
  });
  assert.equal(status, 0, stderr);
  // A misspelt key is only a warning. The one below is about the only policy that the class supports.
  const warnings = stripVTControlCharacters(stderr).match(/(?<=\[WARNING\] ).*/g);
  assert.deepEqual(warnings, ["DEPRECATED: Legacy container scheduling"], stderr);
  assert.match(stdout, /env\.SANDBOX \(AgentSandbox\)/);
  assert.match(stdout, /env\.RUNNER \(runwarden#Launcher\)/);
  assert.match(stdout, /runwarden-agentsandbox/);
});

test("the files that the Dockerfile copies are in its build context", () => {
  const dockerfile = readFileSync(join(EXAMPLE, "Dockerfile"), "utf8");
  const sources = [...dockerfile.matchAll(/^COPY (?!--)(.*) \S+$/gm)].flatMap(([, paths]) =>
    paths.split(" "),
  );
  assert.ok(sources.includes("examples/containers/runwarden.toml"));
  for (const source of sources) assert.ok(existsSync(join(ROOT, source)), source);
});
