// What Cloudflare needs of outgoing requests and of the deployment, as far as workerd can show it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { it } from "node:test";
import { parse } from "smol-toml";
import {
  activeRun,
  assertAtLeast,
  newSecret,
  notes,
  ROOT,
  respond,
  settledRun,
  startReceiver,
  startWatched,
  startWorker,
  together,
  until,
  verify,
} from "../support/index.js";

together("on Cloudflare", () => {
  it("wrangler.toml reaches its own zone, keeps tokens out of logs and says how to update", () => {
    const config = parse(readFileSync(`${ROOT}/wrangler.toml`, "utf8"));
    assert.ok(config.compatibility_flags.includes("global_fetch_strictly_public"));
    assert.equal(config.observability.redact_query_string, true);
    assert.equal(config.durable_objects.code_update_strategy.mode, "deferred");
  });

  it("webhooks can go to a service binding", async (t) => {
    const [receiver, secret] = [await startReceiver(undefined, t), newSecret()];
    const worker = await startWorker(
      { services: { WEBHOOK: receiver }, vars: { WEBHOOK_SECRET: secret } },
      t,
    );
    await settledRun(worker);
    const request = await receiver.waitFor(({ body }) => body.type === "run.ended");
    assert.equal(verify(secret, request).data.run.status, "completed");
    assert.equal((await worker.get("/config")).webhook, "binding");
  });

  it("/config warns of an IP address and of a short secret", async (t) => {
    // No run is created, so nothing is sent to these addresses.
    const vars = {
      RUNNER_URL: "http://192.0.2.1:8788/",
      RUNNER_SECRET: newSecret(),
      TOOLS_URL: "https://[2001:db8::1]/tools",
      TOOLS_SECRET: newSecret(),
      WEBHOOK_URL: "http://127.0.0.1:1/",
      WEBHOOK_SECRET: `whsec_${btoa("x".repeat(23))}`,
    };
    const { warnings } = await (await startWorker({ vars }, t)).get("/config");
    assert.match(
      warnings.join("\n"),
      /^RUNNER_URL.*IP address.*\nTOOLS_URL.*IP address.*\nWEBHOOK_SECRET.*24 bytes.*$/,
    );
  });

  it("slow HTTP tools take four requests at most, and all are answered", async (t) => {
    const held = [];
    const tools = await startReceiver((_, response) => held.push(response), t);
    const { worker, hook } = await startWatched(
      { vars: { TOOLS_URL: tools.url, TOOLS_SECRET: newSecret() } },
      t,
    );
    const run = await activeRun(worker, { tools: [{ name: "slow" }] });
    const replies = notes(7).map(() => run.callTool("slow"));
    await until(async () => (await run.calls("running")).length === 7 && held.length >= 4);
    await run.append({ type: "RUN_FINISHED" });
    await hook(run, "run.ended");
    assert.equal(held.length, 4);
    tools.handler = (_, response) => respond(response, 200, { result: 1 });
    for (const response of held) respond(response, 200, { result: 1 });
    assert.deepEqual(
      (await Promise.all(replies)).map(({ status }) => status),
      Array(7).fill(200),
    );
  });

  it("a webhook's receiver is left alone for its Retry-After", async (t) => {
    const receiver = await startReceiver(
      (_, response) => respond(response, 429, {}, { "retry-after": "2" }),
      t,
    );
    await settledRun(await startWorker({ services: { WEBHOOK: receiver } }, t));
    const [first, second] = await until(() => receiver.requests.length > 1 && receiver.requests);
    assertAtLeast(second.at - first.at, 1990);
  });
});
