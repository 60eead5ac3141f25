// Fails if the Rust modules in any folder import each other in a circle.
//
// Only siblings are compared. A module may use what its parent defines and the parent may use the
// module, since that is how one type's methods are spread over a folder.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

type Path = string[];

const CRATES = ["src", "cli/src"];

/** Every path in a `use` tree, such as `a::{b, c::d}`. */
function expand(tree: string): Path[] {
  const innermost = /((?:\w+::)*)\{([^{}]*)\}/;
  let flat = tree.replace(/ as \w+/g, "").replace(/\s/g, "");
  while (innermost.test(flat)) {
    flat = flat.replace(innermost, (_, prefix: string, items: string) =>
      items.replace(/[^,]+/g, (item) => prefix + item),
    );
  }
  return flat
    .split(",")
    .filter(Boolean)
    .map((path) => path.split("::"));
}

/** What each module of a crate imports, as paths from the crate's root. Tests are left out. */
function importsOf(crate: string): Map<string, Path[]> {
  const files = readdirSync(crate, { recursive: true, encoding: "utf8" });
  const imports = new Map<string, Path[]>();
  for (const file of files.filter((name) => name.endsWith(".rs") && !/\btests\b/.test(name))) {
    const module = file
      .replace(/\/?(\b(mod|lib|main))?\.rs$/, "")
      .split("/")
      .filter(Boolean);
    const [source = ""] = readFileSync(join(crate, file), "utf8").split(
      /^#\[cfg\(test\)\]\n.*mod \w+ \{/m,
    );
    const code = source.replace(/\/\/.*/g, "");
    const trees = [...code.matchAll(/\buse ([^;]+);|(?<!use )\b((?:crate|super)(?:::\w+)+)/g)];
    const isChild = (name: string) =>
      [`${name}.rs`, name].some((entry) => existsSync(join(crate, ...module, entry)));
    const paths = trees
      .flatMap(([, tree, inline]) => expand(tree ?? inline ?? ""))
      .flatMap((path) => {
        const ups = path.filter((segment) => segment === "super").length;
        if (path[0] === "crate") return [path.slice(1)];
        if (ups > 0) return [[...module.slice(0, -ups), ...path.slice(ups)]];
        return isChild(path[0] ?? "") ? [[...module, ...path]] : [];
      });
    imports.set(module.join("::"), paths);
  }
  return imports;
}

/** Follows re-exports to the module that defines what a path names. */
function resolve(path: Path, imports: Map<string, Path[]>): Path {
  const depth = path.findIndex((_, index) => !imports.has(path.slice(0, index + 1).join("::")));
  if (depth < 0) return path;
  const module = path.slice(0, depth);
  const isBelow = (other: Path) => module.every((segment, index) => other[index] === segment);
  const source = imports
    .get(module.join("::"))
    ?.find((other) => other.length > depth + 1 && isBelow(other) && other.at(-1) === path[depth]);
  return source ? resolve(source, imports) : module;
}

/** Which sibling each module, with all that is inside it, depends on. */
function siblingGraph(imports: Map<string, Path[]>): Map<string, Set<string>> {
  const graph = new Map<string, Set<string>>();
  for (const [name, paths] of imports) {
    const from = name.split("::").filter(Boolean);
    for (const to of paths.map((path) => resolve(path, imports))) {
      const fork = from.findIndex((segment, index) => segment !== to[index]);
      if (fork < 0 || fork >= to.length) continue;
      const sibling = (path: Path) => path.slice(0, fork + 1).join("::");
      graph.set(sibling(from), (graph.get(sibling(from)) ?? new Set<string>()).add(sibling(to)));
    }
  }
  return graph;
}

function cycleThrough(trail: string[], graph: Map<string, Set<string>>): string[] | undefined {
  for (const next of graph.get(trail.at(-1) ?? "") ?? []) {
    if (next === trail[0]) return [...trail, next];
    const cycle = trail.includes(next) ? undefined : cycleThrough([...trail, next], graph);
    if (cycle) return cycle;
  }
  return undefined;
}

for (const crate of CRATES) {
  const graph = siblingGraph(importsOf(crate));
  for (const module of graph.keys()) {
    const cycle = cycleThrough([module], graph);
    if (!cycle) continue;
    console.error(`${crate}: import cycle: ${cycle.join(" -> ")}`);
    process.exitCode = 1;
  }
}
