// Wraps the built Worker so that its objects see a later time (CLOCK_AHEAD_MS) or a larger
// database (DATABASE_BYTES) than a test could wait for or fill.

import { env } from "cloudflare:workers";
import { RunCoordinator as Coordinator } from "./index.js";

export { default, RunIndex } from "./index.js";

const ahead = env.CLOCK_AHEAD_MS ?? 0;
const realNow = Date.now;
Date.now = () => realNow() + ahead;

export const RunCoordinator = new Proxy(Coordinator, {
  construct(target, [state, bindings]) {
    const { storage } = state;
    const [getAlarm, setAlarm] = [storage.getAlarm.bind(storage), storage.setAlarm.bind(storage)];
    storage.setAlarm = (time) => setAlarm(Math.max(time - ahead, 1));
    storage.getAlarm = () => getAlarm().then((time) => time && time + ahead);
    if (env.DATABASE_BYTES)
      Object.defineProperty(storage.sql, "databaseSize", { value: env.DATABASE_BYTES });
    return new target(state, bindings);
  },
});
