// An agent for `runwarden run --format ag-ui`:
//   node agent-process.ts KIND NAME SEED JOURNAL WAKE_FILE
// It notes all that it does in the file JOURNAL, one JSON line each. If it dozes, it goes on once
// WAKE_FILE exists.

import { once } from "node:events";
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { callRelay, outcomeOf } from "./bridge.ts";
import type { Kind } from "./ledger.ts";
import { Random } from "./random.ts";
import { act } from "./script.ts";

type Arguments = [Kind, string, string, string, string];
const [kind, name, seed, journal, wakeFile] = process.argv.slice(2) as Arguments;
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
  async call(call) {
    note({ call });
    note({ answered: { answer: await callRelay(call), answeredAt: Date.now() } });
  },
  // This format has no prompts and takes no messages.
  async ask({ key }) {
    note({ approval: { key, isPrompt: false } });
    note({ outcome: outcomeOf(await callRelay({ tool: "deploy", key })) });
  },
  async catchUp() {},
  async doze() {
    while (!existsSync(wakeFile)) await sleep(100);
  },
  async wedge() {
    note({ diedAt: Date.now() });
    await stopped;
  },
  async awaitCancel() {
    await stopped;
  },
});

if (kind === "killed") note({ diedAt: Date.now() });
else clearInterval(lifeline);
note({ finished: true });
