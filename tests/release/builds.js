// The builds that scripts/test-release makes.

import assert from "node:assert/strict";
import { join } from "node:path";
import { BUILD, ROOT } from "../e2e/support/index.ts";

const folder = process.env.RUNWARDEN_RELEASE;
assert.ok(folder, "Run these tests with scripts/test-release, which builds the release");

export const RELEASED = {
  worker: join(folder, "worker"),
  cli: join(folder, "runwarden"),
  example: join(folder, "example"),
};

export const CURRENT = {
  worker: BUILD,
  cli: process.env.RUNWARDEN_BIN ?? join(ROOT, "target/release/runwarden"),
  /** The released example's source, compiled against the current library. */
  example: join(ROOT, "target/test-release/upgraded-example/build"),
};
