// Builds the dashboard into dashboard/dist, which the Worker serves as static assets.
import { cp, mkdir } from "node:fs/promises";
import { join } from "node:path";

const root = import.meta.dirname;
const dist = join(root, "dist");

await mkdir(dist, { recursive: true });
await cp(join(root, "public"), dist, { recursive: true });
