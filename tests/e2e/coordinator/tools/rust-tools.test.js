import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertRefused,
  keyed,
  sdkClient,
  startScripted,
  together,
  until,
} from "../support/index.js";

const { worker, asked, attempt } = await startScripted();

together("a Rust host tool", () => {
  it("is offered beside the run's own, and gets the call", async (t) => {
    const run = await activeRun(worker, { metadata: { user: "u" } });
    const client = await sdkClient(run, t);
    assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name).sort(), [
      "again",
      "guarded",
      "once",
      "publish",
    ]);
    assert.equal(
      (await client.callTool({ name: "once", arguments: { n: 1 } })).content[0].text,
      '{"n":1}',
    );
    const [{ callId, state }] = await run.calls();
    assert.equal(state, "done");
    assert.deepEqual(
      asked(run, "call").map(({ body }) => body),
      [
        {
          runId: run.runId,
          threadId: run.threadId,
          callId,
          name: "once",
          args: { n: 1 },
          metadata: { user: "u" },
        },
      ],
    );
  });

  it("cannot be replaced by a run's tool of the same name", async () => {
    const body = { tools: [{ name: "guarded" }] };
    await assertRefused(
      worker.request("POST", "/runs", { body }),
      400,
      "invalid_request",
      /guarded/,
    );
  });

  it("fails its call when it errs or overruns, and the run goes on", async () => {
    const run = await activeRun(worker, {
      metadata: { call: ["err", "hold"] },
      timeouts: { hostTool: "3s" },
    });
    await assertRefused(run.callTool("once"), 422, "tool_failed", /told to fail/);
    await assertRefused(run.callTool("once"), 422, "tool_failed", /3s/);
    assert.equal((await run.callTool("once")).status, 200);
  });

  it("executes only once approved, and takes no answer from the app", async () => {
    const run = await activeRun(worker, { metadata: { call: ["hold"] } });
    const reply = run.callTool("guarded");
    const { callId } = await run.call("approval");
    assert.deepEqual(asked(run, "call"), []);
    await run.answer(callId, { approve: true });
    const held = await attempt(run, "call");
    await assertRefused(
      worker.request("POST", `${run.path}/calls/${callId}`, { body: { result: 0 } }),
      409,
      "not_waiting",
    );
    held.order({ result: "its own" });
    assert.equal((await reply).body.result, "its own");
  });

  for (const [trouble, order] of [
    ["kill -9", "hold"],
    ["a panic", "panic"],
  ]) {
    it(`cut off by ${trouble} executes again only if it is idempotent`, async (t) => {
      const own = await startScripted({ panics: order === "panic" }, t);
      for (const [name, status, attempts] of [
        ["again", 200, 2],
        ["once", 422, 1],
      ]) {
        const run = await activeRun(own.worker, { metadata: { call: [order] } });
        const abort = new AbortController();
        run.callTool(name, {}, keyed("k", { signal: abort.signal })).catch(() => {});
        await own.attempt(run, "call");
        if (order === "hold") await own.worker.restart();
        else
          await until(
            () =>
              own.worker.logs.filter((line) => /told to panic/.test(line)).length >= 3 - attempts,
          );
        abort.abort();
        const reply = await until(async () => {
          const retry = await run.callTool(name, {}, keyed("k"));
          return retry.status !== 503 && retry;
        });
        assert.deepEqual(
          [reply.status, own.asked(run, "call").length],
          [status, attempts],
          reply.text,
        );
      }
    });
  }
});
