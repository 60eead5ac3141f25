import { metered, reading } from "./meter.ts";

// The meter must be loaded first. This import is dynamic so that the formatter cannot sort it above
// the meter's.
const built = await import("./index.js");

export const RunCoordinator = metered(built.RunCoordinator);
export const RunIndex = metered(built.RunIndex);

export default {
  fetch: (request: Request, env: unknown, context: unknown) =>
    reading(request) ?? new built.default(context, env).fetch(request),
};
