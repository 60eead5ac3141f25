import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { FINISHED, say, start } from "../people/support.js";
import { Receiver, ROOT, Run, Worker } from "../support/index.ts";

test("the TypeScript types are those of the document", () => {
  const args = ["openapi/types.ts", "docs/openapi.json"];
  const fresh = execFileSync(process.execPath, args, { cwd: ROOT, encoding: "utf8" });
  assert.ok(
    fresh === readFileSync(join(ROOT, "openapi/runwarden.d.ts"), "utf8"),
    `stale: run node ${args.join(" ")} > openapi/runwarden.d.ts`,
  );
});

test("the example starts a run and tails it through a restart", async (t) => {
  const runner = await Receiver.start();
  const worker = await Worker.start({ services: { RUNNER: runner } });
  t.after(() => Promise.all([worker.stop(), runner.stop()]));
  const file = join(ROOT, "examples/typescript/start-and-tail.ts");
  const example = start(worker, [file, "Count"], { program: process.execPath });
  t.after(() => example.child.kill());

  const { body: launch } = await runner.waitFor(() => true);
  assert.equal(launch.messages[0].content, "Count");
  const run = new Run(worker, launch);
  await run.append(say("one, "));
  await example.says(/one/);
  await worker.restart();
  await run.append([say("two"), FINISHED]);
  const { code, stdout } = await example.done;
  assert.deepEqual([code, stdout], [0, "one, two\ncompleted\n"]);
});
