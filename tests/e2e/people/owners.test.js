import assert from "node:assert/strict";
import { test } from "node:test";
import { until, Worker } from "../support/index.ts";
import { start } from "./support.js";

test("run names a run's owner and title, and ls and show find them", async (t) => {
  const worker = await Worker.start();
  t.after(() => worker.stop());
  const cli = (...args) => start(worker, args).done;
  const ran = await cli("run", "--owner", "a & b", "--title", "Fix\x1b[2J\nit", "--", "true");
  assert.equal(ran.code, 0, ran.stderr);
  const timeouts = { connect: "100ms", warning: "1h" };
  await worker.createRun({ owner: "other", messages: ["Stuck"], timeouts });

  const rows = async (...args) => (await cli("ls", ...args)).stdout.split("\n").slice(1, -1);
  await until(async () => /WARNED +Stuck$/.test(await rows("--warned")));
  await until(async () => (await rows("--owner", "a & b")).length);
  const [row, ...others] = await rows("--owner", "a & b");
  assert.deepEqual(others, []);
  assert.match(row, / Fix␛\[2J it$/);
  assert.match(
    (await cli("show", row.split(" ")[0])).stdout,
    /^title +Fix␛\[2J it\nowner +a & b$/m,
  );
  assert.notEqual((await cli("ls", "--owner", "")).code, 0);
});
