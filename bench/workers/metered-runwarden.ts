import { metered, reading } from "./meter.ts";

// A static import could be sorted above the meter's, which must come first.
const built = await import("./index.js");

export const RunCoordinator = metered(built.RunCoordinator);
export const RunIndex = metered(built.RunIndex);

export default {
  fetch: (request: Request, env: unknown, context: unknown) =>
    reading(request) ?? new built.default(context, env).fetch(request),
};
