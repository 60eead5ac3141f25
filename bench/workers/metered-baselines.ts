import front, * as baselines from "./baselines.ts";
import { metered, reading } from "./meter.ts";

export const Floor = metered(baselines.Floor);
export const PerEvent = metered(baselines.PerEvent);

export default {
  fetch: (request: Request, env: baselines.Env) => reading(request) ?? front.fetch(request, env),
};
