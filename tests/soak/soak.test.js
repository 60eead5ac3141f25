import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { answeredInAnOutage } from "./ledger.ts";
import { SHORT, soak } from "./soak.ts";

const FAULTS = [
  "crashLoop",
  "atDeadline",
  "evictions",
  "streamsCut",
  "replyLost",
  "delayed",
  "repeated",
];

describe("a short soak", { concurrency: true }, () => {
  test("finds nothing wrong with the Worker", async () => {
    const { violations, runs, faults } = await soak(SHORT);
    assert.deepEqual(violations, []);
    assert.equal(faults.kills, SHORT.kills);
    for (const fault of FAULTS) {
      assert.ok(faults[fault] > 0, `no fault was of the kind ${fault}`);
    }
    assert.ok(runs.some((run) => run.record.status === "completed" && run.tail?.record));
    assert.ok(runs.some((run) => run.record.lateEvents > 0));
    assert.ok(runs.some(answeredInAnOutage));
    const states = new Set(runs.flatMap((run) => run.listed.map(({ state }) => state)));
    assert.deepEqual(states, new Set(["delivered", "undelivered"]));
    const spokeAcp = ({ stored }) =>
      stored.some(({ chunk }) => chunk.name === "agent.conversation");
    assert.ok(runs.some((run) => spokeAcp(run) && run.taken.length > 0));
    const approvals = runs.flatMap((run) => run.approvals);
    assert.ok(approvals.some(({ isPrompt, outcome }) => isPrompt && outcome));
    assert.ok(approvals.some(({ wasParked, outcome }) => wasParked && outcome));
  });

  test("finds the bugs that were planted in it", async () => {
    const shim = "tests/soak/planted-bugs.shim.js";
    // Some of these runs never end, so this soak lasts as long as its patience.
    const { violations } = await soak({ ...SHORT, real: 0, kills: 1, patience: 75_000, shim });
    const found = new Set(violations.map(({ rule }) => rule));
    const planted = [
      "event lost",
      "event repeated",
      "healthy run failed",
      "dead run left running",
      "bridge refused",
      "call executed twice",
      "message repeated",
      "message lost",
    ];
    assert.deepEqual(
      planted.filter((rule) => !found.has(rule)),
      [],
    );
  });
});
