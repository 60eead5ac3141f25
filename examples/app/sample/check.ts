import assert from "node:assert/strict";
import { greet } from "./greet.ts";

assert.doesNotMatch(greet("Ada"), /Helo/);
console.log(`Passed: ${greet("Ada")}`);
