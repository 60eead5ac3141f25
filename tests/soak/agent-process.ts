// An agent for `runwarden run --format ag-ui`:
//   node agent-process.ts KIND NAME SEED JOURNAL WAKE_FILE
// It notes all that it does in the file JOURNAL, one JSON line each. If it dozes, it goes on once
// WAKE_FILE exists.

import { once } from "node:events";
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { MCP_HEADERS, mcpAnswer, mcpRequest } from "./bridge.ts";
import type { Kind } from "./ledger.ts";
import { Random } from "./random.ts";
import { act } from "./script.ts";

type Arguments = [Kind, string, string, string, string];
const [kind, name, seed, journal, wakeFile] = process.argv.slice(2) as Arguments;
const { RUNWARDEN_MCP_URL: url = "", RUNWARDEN_MCP_TOKEN: token } = process.env;
const supervisor = process.ppid;

const note = (entry: object) => appendFileSync(journal, `${JSON.stringify(entry)}\n`);
const stopped = once(process, "SIGTERM");
// This process catches SIGTERM, so it has to notice for itself that its supervisor was killed.
const lifeline = setInterval(() => process.ppid === supervisor || process.exit(1), 200);

await act(kind, name, new Random(seed), {
  sleep,
  emit(event) {
    note({ event });
    console.log(JSON.stringify(event));
  },
  // The supervisor's relay retries through outages, so one attempt must be enough.
  async call(call) {
    note({ call });
    const headers = { ...MCP_HEADERS, authorization: `Bearer ${token}` };
    const body = JSON.stringify(mcpRequest(call));
    const reply = await fetch(url, { method: "POST", headers, body });
    const answer = mcpAnswer(reply.status, await reply.text()) ?? { error: "the relay hung up" };
    note({ answered: { answer, answeredAt: Date.now() } });
  },
  async doze() {
    while (!existsSync(wakeFile)) await sleep(100);
  },
  async wedge() {
    note({ diedAt: Date.now() });
    await stopped;
  },
});

if (kind === "killed") note({ diedAt: Date.now() });
else clearInterval(lifeline);
note({ finished: true });
