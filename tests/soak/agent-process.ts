// node agent-process.ts KIND NAME SEED JOURNAL: an agent for `runwarden run --format ag-ui`.
// It notes all that it does in the journal, one JSON line each.

import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { MCP_HEADERS, mcpAnswer, mcpRequest } from "./bridge.ts";
import type { Kind } from "./ledger.ts";
import { Random } from "./random.ts";
import { act } from "./script.ts";

const [kind, name, seed, journal] = process.argv.slice(2) as [Kind, string, string, string];
const { RUNWARDEN_MCP_URL: url = "", RUNWARDEN_MCP_TOKEN: token } = process.env;
const supervisor = process.ppid;

const note = (entry: object) => appendFileSync(journal, `${JSON.stringify(entry)}\n`);
const stopped = once(process, "SIGTERM");
// It must not outlive a supervisor that was killed.
const lifeline = setInterval(() => process.ppid === supervisor || process.exit(1), 200);

await act(kind, name, new Random(seed), {
  sleep,
  emit(event) {
    note({ event });
    console.log(JSON.stringify(event));
  },
  // The relay hides outages, so there is one attempt.
  async call(call) {
    note({ call });
    const headers = { ...MCP_HEADERS, authorization: `Bearer ${token}` };
    const body = JSON.stringify(mcpRequest(call));
    const reply = await fetch(url, { method: "POST", headers, body });
    const answer = mcpAnswer(reply.status, await reply.text()) ?? { error: "the relay hung up" };
    note({ answer });
  },
  async wedge() {
    note({ diedAt: Date.now() });
    await stopped;
  },
});

if (kind === "killed") note({ diedAt: Date.now() });
else clearInterval(lifeline);
note({ finished: true });
