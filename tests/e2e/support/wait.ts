import { randomInt } from "node:crypto";
import { createServer } from "node:net";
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

/** A free port below the ephemeral range, so that no connection takes it during a restart. */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(12_000, 32_000);
    const server = createServer();
    const free = await new Promise((resolve) => {
      server.once("error", () => resolve(false));
      server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)));
    });
    if (free) return port;
  }
  throw new Error("No free port on loopback");
}
