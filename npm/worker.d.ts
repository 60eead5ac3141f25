// The ready Worker. Export all three from your own Worker's main module, under these names.

declare class Entrypoint {
  constructor(context: unknown, env: unknown);
  fetch(request: Request): Promise<Response>;
}

/** The Durable Object that holds one thread and its runs. Bind it as `RUN_COORDINATOR`. */
export declare class RunCoordinator extends Entrypoint {}

/** The Durable Object that lists runs across threads. Bind it as `RUN_INDEX`. */
export declare class RunIndex extends Entrypoint {}

/** The router, which is a `WorkerEntrypoint` that serves the HTTP API. */
export default class Router extends Entrypoint {}
