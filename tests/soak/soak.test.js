import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { LARGE_FILE_BYTES } from "./files.ts";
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
    assert.ok(runs.some((run) => run.nudges.length > 0));
    const handedIn = runs.filter((run) => run.launch && run.artifacts.length > 0);
    const kinds = new Set(handedIn.map(({ kind }) => kind));
    assert.deepEqual(kinds, new Set(["brief", "failing", "wedged", "cancelled", "interrupted"]));
    assert.ok(runs.some((run) => run.artifacts.some(({ size }) => size === LARGE_FILE_BYTES)));
    assert.ok(runs.some((run) => spokeAcp(run) && run.artifacts.length > 0));
    const retried = runs.filter(({ record }) => record.retriedAs);
    const codes = new Set(retried.map(({ record }) => record.error.code));
    assert.deepEqual(codes, new Set(["agent_lost", "interrupted"]));
    assert.ok(runs.some((run) => !run.launch && run.record.error?.code === "agent_lost"));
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
      "next run started early",
      "file lost",
      "retry missing",
    ];
    assert.deepEqual(
      planted.filter((rule) => !found.has(rule)),
      [],
    );
  });
});
