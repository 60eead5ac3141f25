// Prints the licences of the libraries that are compiled into the Worker and the dashboard.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

const ROOT = join(import.meta.dirname, "../..");
const WASM = "wasm32-unknown-unknown";
const DASHBOARD_LIBRARIES = [
  "preact",
  "@tanstack/virtual-core",
  "marked",
  "entities",
  "diff",
  "jsonc-parser",
];

interface Library {
  name: string;
  version: string;
  license: string;
  folder: string;
}

function cargo(...args: string[]): string {
  const options = { cwd: ROOT, encoding: "utf8", maxBuffer: Infinity } as const;
  return execFileSync("cargo", [...args, "--locked"], options);
}

function crates(): Library[] {
  const edges = ["--edges", "normal,no-proc-macro", "--prefix", "none"];
  const tree = cargo("tree", "--package", "runwarden-worker", "--target", WASM, ...edges);
  const linked = new Set(tree.split("\n").map((line) => line.split(" ", 2).join(" ")));
  const packages: (Library & { source: string | null; manifest_path: string })[] = JSON.parse(
    cargo("metadata", "--format-version", "1", "--filter-platform", WASM),
  ).packages;
  return packages
    .filter(({ name, version, source }) => source && linked.has(`${name} v${version}`))
    .map((crate) => ({ ...crate, folder: dirname(crate.manifest_path) }));
}

function npmLibrary(name: string): Library {
  const folder = join(ROOT, "node_modules", name);
  return { ...JSON.parse(readFileSync(join(folder, "package.json"), "utf8")), folder };
}

// Many libraries have the same text, which is printed once.
const users = new Map<string, string[]>();
for (const { name, version, license, folder } of [
  ...crates(),
  ...DASHBOARD_LIBRARIES.map(npmLibrary),
]) {
  console.log(`${name} ${version}: ${license}`);
  for (const file of readdirSync(folder, { withFileTypes: true })) {
    if (!file.isFile() || !/^(licen[cs]e|copying|notice)/i.test(file.name)) continue;
    const text = readFileSync(join(folder, file.name), "utf8").trim();
    users.set(text, [...(users.get(text) ?? []), name]);
  }
}
for (const [text, names] of users) console.log(`\n======== ${names.join(", ")}\n\n${text}`);
