import { API_KEY, freePort, sleep, Worker } from "../e2e/support/index.ts";
import type { Random } from "./random.ts";
import { LIMITS } from "./script.ts";

/** Every so many kills, workerd stays down until every clock but `tool` has run out. */
const LONG_OUTAGE_EVERY = 16;
const LONG_OUTAGE = LIMITS.stall + LIMITS.warning + 12_000;
/** A kill may come before the agents are back from the last, unless they have been away this long. */
const LONGEST_ABSENCE = 4000;

/** A Worker that is killed and has its objects evicted. */
export class Victim extends Worker {
  readonly counts = { kills: 0, longOutages: 0, evictions: 0 };
  readonly #random: Random;

  private constructor(port: number, random: Random) {
    super(`http://127.0.0.1:${port}`, API_KEY);
    this.#random = random;
  }

  /** `restart` starts it. */
  static async reserve(random: Random): Promise<Victim> {
    return new Victim(await freePort(), random);
  }

  /**
   * An agent that cannot reach the coordinator for longer than `warning` is rightly failed. So that
   * healthy agents stay healthy, the kills wait for `heardSince(time)`: all have been heard since.
   */
  async suffer(kills: number, heardSince: (time: number) => Promise<void>): Promise<void> {
    const random = this.#random.fork("kills");
    const evictions = setInterval(() => this.#evictOne(), 250);
    try {
      for (let awaySince = Date.now(); this.counts.kills < kills; ) {
        const upSince = Date.now();
        await sleep(random.between(100, 4000));
        const isLong = (this.counts.kills + 1) % LONG_OUTAGE_EVERY === 0;
        if (isLong || Date.now() - awaySince > LONGEST_ABSENCE) {
          await heardSince(upSince);
          awaySince = Date.now();
        }
        await this.kill();
        this.counts.kills++;
        this.counts.longOutages += Number(isLong);
        await sleep(isLong ? LONG_OUTAGE : random.between(0, 500));
        await this.restart();
      }
    } finally {
      clearInterval(evictions);
    }
  }

  /** One at random, so that `evict` need not wait for every other object to fall idle. */
  override objects(): string[] {
    const all = super.objects();
    return all.length > 0 ? [this.#random.pick(all)] : [];
  }

  #evictOne(): void {
    this.evict(this.#random.percent(70) ? "hibernate" : "close").then(
      () => this.counts.evictions++,
      // A kill came first, or the object stayed busy.
      () => {},
    );
  }
}
