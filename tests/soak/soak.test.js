import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { SHORT, soak } from "./soak.ts";

describe("a short soak", { concurrency: true }, () => {
  test("finds nothing wrong with the Worker", async () => {
    const { violations, runs, faults } = await soak(SHORT);
    assert.deepEqual(violations, []);
    assert.equal(faults.kills, SHORT.kills);
    for (const fault of ["evictions", "streamsCut", "replyLost", "delayed", "repeated"]) {
      assert.ok(faults[fault] > 0, `no fault was of the kind ${fault}`);
    }
    assert.ok(runs.some((run) => run.record.status === "completed" && run.tail?.record));
    assert.ok(runs.some((run) => run.record.lateEvents > 0));
  });

  test("finds the bugs that were planted in it", async () => {
    const shim = "tests/soak/planted-bugs.shim.js";
    // It always waits out its patience, since some of these runs never end.
    const { violations } = await soak({ ...SHORT, real: 0, kills: 1, patience: 100_000, shim });
    const found = new Set(violations.map(({ rule }) => rule));
    const planted = [
      "event lost",
      "event repeated",
      "healthy run failed",
      "dead run left running",
      "bridge refused",
      "call executed twice",
    ];
    assert.deepEqual(
      planted.filter((rule) => !found.has(rule)),
      [],
    );
  });
});
