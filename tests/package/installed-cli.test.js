// Run by scripts/test-package, which installs the CLI and builds the Worker outside the checkout.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { dirname } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { API_KEY, Run, until, Worker } from "../e2e/support/index.ts";

const AGENT = `
  const reply = await fetch(process.env.RUNWARDEN_MCP_URL, {
    method: "POST",
    headers: {
      authorization: "Bearer " + process.env.RUNWARDEN_MCP_TOKEN,
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
    },
    body: JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name: "word_count", arguments: { text: "one two three" } },
    }),
  });
  console.log("The bridge said", await reply.text());`;

test("the installed CLI supervises a run whose agent calls the crate's own tool", async (t) => {
  const worker = await Worker.start();
  t.after(() => worker.stop());
  const cli = process.env.INSTALLED_CLI;
  await promisify(execFile)(
    cli,
    ["run", "--", process.execPath, "--input-type=module", "-e", AGENT],
    {
      cwd: dirname(cli),
      env: { ...process.env, RUNWARDEN_URL: worker.url, RUNWARDEN_API_KEY: API_KEY },
      timeout: 60_000,
    },
  );

  const run = new Run(worker, await until(async () => (await worker.get("/runs")).runs[0]));
  assert.partialDeepStrictEqual(await run.record(), {
    status: "completed",
    agent: { exit: { code: 0 } },
  });
  assert.partialDeepStrictEqual(await run.calls(), [{ name: "word_count", result: 3 }]);
  const output = (await run.chunks()).filter((chunk) => chunk.name === "agent.output");
  assert.match(output.map((chunk) => chunk.value.text).join("\n"), /The bridge said/);
});
