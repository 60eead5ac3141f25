import assert from "node:assert/strict";
import { test } from "node:test";
import { Api, Receiver, Run, sleep, until } from "../e2e/support/index.ts";
import { Ledger } from "./ledger.ts";
import { Random } from "./random.ts";
import { HEARTBEAT_INTERVAL, SimulatedAgent } from "./simulated-agent.ts";

/** With this seed the agent uses HTTP, and not the link. */
const SEED = "1";

test("a simulated agent sends its events even if every heartbeat is answered slowly", async (t) => {
  const coordinator = await Receiver.start(async (_, response) => {
    await sleep(HEARTBEAT_INTERVAL + 100);
    response.end(JSON.stringify({ offset: 0 }));
  });
  const end = new AbortController();
  t.after(() => {
    end.abort();
    return coordinator.stop();
  });
  const run = new Run(new Api(coordinator.url, ""), { runId: "r", agentToken: "t" });
  const agent = new SimulatedAgent(run, new Ledger("0.0", "dozing"), new Random(SEED), end.signal);
  agent.emit({ type: "RUN_STARTED" });
  agent.play().catch(() => {});

  await until(() => coordinator.requests.length >= 2);
  assert.deepEqual(
    coordinator.requests.slice(0, 2).map(({ path }) => path),
    ["/_agent/r/heartbeat", "/_agent/r/events?offset=0"],
  );
});
