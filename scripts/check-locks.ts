// Fails if an npm lock file lists a package without its version and checksum.
//
// npm writes such an entry for an optional package that its registry does not offer. The lock file
// then installs only while the package stays missing: once it appears, `npm ci` crashes.

import { readFileSync } from "node:fs";

type Entry = { version?: string; integrity?: string; link?: boolean };

for (const file of process.argv.slice(2)) {
  const lock: { packages: Record<string, Entry> } = JSON.parse(readFileSync(file, "utf8"));
  for (const [path, { version, integrity, link }] of Object.entries(lock.packages)) {
    const isDownloaded = path.includes("node_modules/") && !link;
    if (!isDownloaded || (version && integrity)) continue;
    console.error(
      `${file}: ${path} lacks a version or a checksum. Delete the entry, and run npm install with a registry that has the package.`,
    );
    process.exitCode = 1;
  }
}
