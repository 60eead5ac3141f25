// When workerd is killed, and for how long. All times are in milliseconds.

import type { Random } from "./random.ts";
import { LIMITS } from "./script.ts";

export type Kill =
  | { kind: "quick" | "crashLoop" | "long"; uptime: number; downtime: number }
  /** The outage ends `margin` after a warning's deadline, or before it if `margin` is negative. */
  | { kind: "atDeadline"; uptime: number; margin: number };

/** How many kills `plan` makes before it repeats itself. The first half has the hardest cases. */
export const KILLS_IN_A_ROUND = 42;

/** A crash loop of this many kills outlasts a silence and its warning together. */
const CRASH_LOOP_KILLS = 16;
/** In an outage this long, every clock but `tool` runs out, and its warning would too. */
const LONG_OUTAGE = LIMITS.stall + LIMITS.warning + 12_000;
/** Dead runs fail only while workerd stays up for a whole warning, so it sometimes has to. */
const CALM = LIMITS.warning + 10_000;

/** An endless series of kills. None of them waits for the agents to recover from the last. */
export function* plan(random: Random): Generator<Kill> {
  function* quickKills(count: number): Generator<Kill> {
    for (let made = 0; made < count; made++) {
      yield { kind: "quick", uptime: random.between(100, 4000), downtime: random.between(0, 500) };
    }
  }

  function* crashLoop(): Generator<Kill> {
    for (let made = 0; made < CRASH_LOOP_KILLS; made++) {
      const uptime = random.between(0, 600);
      yield { kind: "crashLoop", uptime, downtime: 1600 - uptime };
    }
  }

  for (let round = 0; ; round++) {
    // An outage at a deadline first waits for a warning, which is half of a calm already.
    const uptime = round === 0 ? 0 : CALM / 2;
    yield* quickKills(3);
    yield { kind: "atDeadline", uptime, margin: random.between(200, 2000) };
    yield* crashLoop();
    yield { kind: "atDeadline", uptime, margin: -random.between(200, 1000) };

    yield* quickKills(10);
    yield { kind: "long", uptime: random.between(100, 4000), downtime: LONG_OUTAGE };
    yield { kind: "quick", uptime: CALM, downtime: 0 };
    yield* quickKills(9);
  }
}
