// The built Worker, which the benchmark mounts beside these modules as index.js.

import type { ObjectClass } from "./meter.ts";

export const RunCoordinator: ObjectClass;
export const RunIndex: ObjectClass;

export default class {
  constructor(context: unknown, env: unknown);
  fetch(request: Request): Promise<Response>;
}
