// `node agent.ts COUNT [PER_SECOND]` prints an AG-UI run of COUNT events. Each event is a write of
// its own, and holds the time at which it was written. Its result is `SECRET_0`, if that is set.

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { clock, event } from "./events.ts";

const [count = 0, perSecond = Number.POSITIVE_INFINITY] = process.argv.slice(2).map(Number);

async function print(line: string): Promise<void> {
  if (!process.stdout.write(`${line}\n`)) await once(process.stdout, "drain");
}

await print('{"type":"RUN_STARTED","threadId":"t","runId":"r"}');
await print('{"type":"TEXT_MESSAGE_START","messageId":"m1","role":"assistant"}');
const start = performance.now();
for (let index = 1; index <= count; index++) {
  const wait = start + (1000 * index) / perSecond - performance.now();
  if (wait > 0) await sleep(wait);
  await print(event(clock()));
}
await print('{"type":"TEXT_MESSAGE_END","messageId":"m1"}');
const result = process.env.SECRET_0;
await print(JSON.stringify({ type: "RUN_FINISHED", threadId: "t", runId: "r", result }));
