import { setTimeout as sleep } from "node:timers/promises";

export { sleep };

type Truthy<T> = Exclude<T, false | 0 | "" | null | undefined>;

/** Polls until `condition` gives something truthy, and returns that. An exception ends the wait. */
export async function until<T>(
  condition: () => T | Promise<T>,
  { timeout = 60_000, interval = 50, describe = (): string => String(condition) } = {},
): Promise<Truthy<T>> {
  const deadline = Date.now() + timeout;
  for (;;) {
    const value = await condition();
    if (value) return value as Truthy<T>;
    if (Date.now() > deadline) throw new Error(`Waited ${timeout} ms for ${describe()}`);
    await sleep(interval);
  }
}
