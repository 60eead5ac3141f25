// Builds the dashboard into dashboard/dist, which the Worker serves as static assets.
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";

const root = import.meta.dirname;
const dist = join(root, "dist");

await build({
  absWorkingDir: root,
  entryPoints: [
    { in: "src/main.tsx", out: "dashboard" },
    { in: "src/styles/index.css", out: "dashboard" },
  ],
  outdir: dist,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome123", "firefox140", "safari17.5"],
  logLevel: "warning",
});
await cp(join(root, "public"), dist, { recursive: true });
