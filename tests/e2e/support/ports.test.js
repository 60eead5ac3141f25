import assert from "node:assert/strict";
import { test } from "node:test";
import { freePort } from "./index.ts";

test("a port is not given out again while nothing listens on it", async () => {
  // Among this many random ports, about nine would be drawn twice.
  const count = 600;
  const ports = new Set();
  for (let drawn = 0; drawn < count; drawn++) ports.add(await freePort());
  assert.equal(ports.size, count);
});
