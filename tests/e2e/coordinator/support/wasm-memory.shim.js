// Answers GET /memory with the size of the wasm memory, which never shrinks.
let memory;
WebAssembly.Instance = class extends WebAssembly.Instance {
  constructor(...args) {
    super(...args);
    memory = this.exports.memory;
  }
};

const built = await import("./index.js");

export const { RunCoordinator, RunIndex } = built;

export default {
  fetch: (request, env, context) =>
    request.url.endsWith("/memory")
      ? Response.json(memory.buffer.byteLength)
      : new built.default(context, env).fetch(request),
};
