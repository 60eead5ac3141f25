// The front Worker of both baselines: /floor/:name/:route and /per-event/:name/:route.

import type { Namespace } from "./runtime.ts";

export { Floor } from "./floor.ts";
export { PerEvent } from "./per-event.ts";

export interface Env {
  FLOOR: Namespace;
  PER_EVENT: Namespace;
}

export default {
  fetch(request: Request, env: Env) {
    const [, kind, name = ""] = new URL(request.url).pathname.split("/");
    const namespace = kind === "floor" ? env.FLOOR : env.PER_EVENT;
    return namespace.getByName(name).fetch(request as never);
  },
};
