import { countUpload, metered, reading } from "./meter.ts";

// The meter must be loaded first. This import is dynamic so that the formatter cannot sort it above
// the meter's.
const built = await import("./index.js");

export const RunCoordinator = metered(built.RunCoordinator);
export const RunIndex = metered(built.RunIndex);

export default {
  async fetch(request: Request, env: unknown, context: unknown): Promise<Response> {
    const response = reading(request) ?? (await new built.default(context, env).fetch(request));
    countUpload(request, response);
    return response;
  },
};
