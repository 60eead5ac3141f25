// The code that a Worker under test runs, in the form that Miniflare takes.

import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { V4ModuleDefinition } from "miniflare";

export const ROOT = resolve(import.meta.dirname, "../../..");
export const BUILD = resolve(ROOT, process.env.RUNWARDEN_BUILD ?? "deploy/build");

/** The router is the default export. */
const EXPORTS = ["default", "RunCoordinator", "RunIndex"] as const;

export interface Code {
  /** A folder that `scripts/build` made. By default `$RUNWARDEN_BUILD`, else `deploy/build`. */
  build?: string;
  /** A module to run in place of the build's `index.js`, which it can import as `./index.js`. */
  shim?: string;
  /** Takes some of the Worker's exports from a second build, as during a gradual deploy. */
  mixedWith?: { build: string; exports: (typeof EXPORTS)[number][] };
}

/** The first of the modules is the entry point. */
export function modulesOf({ build = BUILD, shim, mixedWith }: Code) {
  if (shim && mixedWith) throw new Error("A Worker takes `shim` or `mixedWith`, but not both");
  const modulesRoot = resolve(ROOT, build);
  const modules = load(modulesRoot, modulesRoot);
  const enterBy = (contents: string) =>
    modules.unshift({ type: "ESModule", path: join(modulesRoot, "shim.js"), contents });
  if (shim) enterBy(readFileSync(resolve(ROOT, shim), "utf8"));
  if (mixedWith) {
    modules.push(...load(resolve(ROOT, mixedWith.build), join(modulesRoot, "second")));
    const lines = EXPORTS.map((name) => {
      const folder = mixedWith.exports.includes(name) ? "./second" : ".";
      return `export { ${name} } from "${folder}/index.js";`;
    });
    enterBy(lines.join("\n"));
  }
  return { modules, modulesRoot };
}

/** The two files in the folder `build`, which the Worker will see as being in the folder `place`. */
function load(build: string, place: string): V4ModuleDefinition[] {
  const script = readFileSync(join(build, "index.js"), "utf8");
  const wasm = readFileSync(join(build, "index_bg.wasm"));
  return [
    { type: "ESModule", path: join(place, "index.js"), contents: script },
    { type: "CompiledWasm", path: join(place, "index_bg.wasm"), contents: wasm },
  ];
}
