// Carries out the plan of kills, and evicts objects all the while.

import { sleep } from "../e2e/support/index.ts";
import type { Crowd } from "./crowd.ts";
import { type Kill, plan } from "./plan.ts";
import type { Random } from "./random.ts";
import type { Victim } from "./victim.ts";

const EVICTION_INTERVAL = 250;
/** An outage that is aimed at a warning's deadline begins this long before it. */
const LEAD = 7000;

const sleepUntil = (time: number) => sleep(Math.max(0, time - Date.now()));

/** Gives the number of faults of each kind. */
export async function torment(worker: Victim, crowd: Crowd, kills: number, random: Random) {
  const counts = { kills: 0, evictions: 0, quick: 0, crashLoop: 0, long: 0, atDeadline: 0 };
  const evictor = random.fork("evictions");
  const evictions = setInterval(async () => {
    const ids = worker.threadObjects();
    const webSockets = evictor.percent(70) ? "hibernate" : "close";
    if (ids.length > 0 && (await worker.evict(evictor.pick(ids), webSockets))) counts.evictions++;
  }, EVICTION_INTERVAL);
  try {
    for (const kill of plan(random).take(kills)) {
      await inflict(kill, worker, crowd);
      counts[kill.kind]++;
      console.error(`kill ${++counts.kills} of ${kills} (${kill.kind})`);
    }
    return counts;
  } finally {
    clearInterval(evictions);
  }
}

async function inflict(kill: Kill, worker: Victim, crowd: Crowd): Promise<void> {
  await sleep(kill.uptime);
  if (kill.kind === "atDeadline") {
    const { deadline, wake } = await crowd.dozeUntilWarned();
    await sleepUntil(deadline - LEAD);
    await worker.kill();
    // The agents answer their warning in good time, but nobody is there to hear it.
    wake();
    await sleepUntil(deadline + kill.margin - worker.bootTime);
  } else {
    await worker.kill();
    await sleep(kill.downtime);
  }
  await worker.start();
}
