// Wraps the built Worker, and asks the FAULTS service when a part of the platform should fail.

import { RunCoordinator as Coordinator, RunIndex as Index } from "./index.js";

export { default } from "./index.js";

const fault = async (env, where) => (await env.FAULTS.fetch(`http://faults/${where}`)).text();

export class RunIndex {
  constructor(state, env) {
    this.env = env;
    this.inner = new Index(state, env);
  }

  async fetch(request) {
    if (await fault(this.env, "index")) throw new Error("The index is down");
    return this.inner.fetch(request);
  }
}

export class RunCoordinator {
  /** Matches the statements that fail just now; `setAlarm` counts as one. */
  failing;

  constructor(state, env) {
    this.env = env;
    const { storage } = state;
    const { sql } = storage;
    const [exec, setAlarm] = [sql.exec.bind(sql), storage.setAlarm.bind(storage)];
    sql.exec = (query, ...values) => {
      if (this.failing?.test(query)) throw new Error("Storage is failing");
      return exec(query, ...values);
    };
    storage.setAlarm = async (...values) => {
      if (this.failing?.test("setAlarm")) throw new Error("Storage is failing");
      return setAlarm(...values);
    };
    this.inner = new Coordinator(state, env);
  }

  async fetch(request) {
    return this.#withFault(await fault(this.env, "request"), () => this.inner.fetch(request));
  }

  async alarm() {
    return this.#withFault(await fault(this.env, "alarm"), () => this.inner.alarm());
  }

  async #withFault(pattern, handler) {
    if (!pattern) return handler();
    this.failing = new RegExp(pattern, "i");
    try {
      return await handler();
    } finally {
      this.failing = undefined;
    }
  }
}
