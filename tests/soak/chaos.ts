import { sleep } from "../e2e/support/index.ts";
import type { Random } from "./random.ts";
import { LIMITS } from "./script.ts";
import type { Victim } from "./victim.ts";

/** Every so many kills, workerd stays down until every clock but `tool` has run out. */
const LONG_OUTAGE_EVERY = 16;
const LONG_OUTAGE = LIMITS.stall + LIMITS.warning + 12_000;
/** A kill may come before the agents are back from the last, unless they have been away this long. */
const LONGEST_ABSENCE = 4000;
const EVICTION_INTERVAL = 250;

/**
 * Kills workerd and evicts objects. An agent that cannot be heard for longer than `warning` is
 * rightly failed, so the kills wait until the agents have `caughtUp` since the restart.
 */
export async function torment(
  worker: Victim,
  kills: number,
  random: Random,
  caughtUp: (time: number) => Promise<void>,
): Promise<Record<string, number>> {
  const counts = { kills: 0, longOutages: 0, evictions: 0 };
  const evictor = random.fork("evictions");
  const evictions = setInterval(async () => {
    const [ids, keepsSockets] = [worker.threadObjects(), evictor.percent(70)];
    if (ids.length === 0) return;
    if (await worker.evict(evictor.pick(ids), keepsSockets ? "hibernate" : "close")) {
      counts.evictions++;
    }
  }, EVICTION_INTERVAL);
  try {
    for (let awaySince = Date.now(); counts.kills < kills; ) {
      const upSince = Date.now();
      await sleep(random.between(100, 4000));
      const isLong = (counts.kills + 1) % LONG_OUTAGE_EVERY === 0;
      if (isLong || Date.now() - awaySince > LONGEST_ABSENCE) {
        await caughtUp(upSince);
        awaySince = Date.now();
      }
      await worker.kill();
      console.error(`kill ${++counts.kills} of ${kills}`);
      if (isLong) counts.longOutages++;
      await sleep(isLong ? LONG_OUTAGE : random.between(0, 500));
      await worker.start();
    }
    return counts;
  } finally {
    clearInterval(evictions);
  }
}
