// Counts what objects do, from the runtime's own counters. Local workerd runs all of a Worker's
// objects in one isolate, so they share these totals. Import this before any wasm is instantiated.

import type { Socket, State } from "./runtime.ts";

export interface Reading {
  /** The sum of `cursor.rowsWritten`, plus one for each `setAlarm` and `deleteAlarm`. */
  rowsWritten: number;
  rowsRead: number;
  /** The sum of `databaseSize`. */
  storedBytes: number;
  alarms: number;
  constructions: number;
  /** The bodies of all requests to the agent's upload routes. */
  uploadedBytes: number;
  uploadsFinished: number;
  /** Wasm memory never shrinks, so this is also its peak. */
  wasmBytes: number;
}

interface DurableObject {
  fetch(request: Request): Promise<Response>;
  alarm?(): unknown;
  webSocketMessage?(socket: Socket, message: unknown): unknown;
  webSocketClose?(socket: Socket, ...rest: unknown[]): unknown;
  webSocketError?(socket: Socket, error: unknown): unknown;
}

export type ObjectClass = new (state: State, env: unknown) => DurableObject;

declare const WebAssembly: {
  Instance: new (...args: unknown[]) => { exports: { memory: { buffer: ArrayBuffer } } };
};

const totals = { rowsWritten: 0, rowsRead: 0, alarms: 0, constructions: 0 };
const uploads = { uploadedBytes: 0, uploadsFinished: 0 };
const sizes = new Map<string, number>();
let memory: { buffer: ArrayBuffer } | undefined;

WebAssembly.Instance = class extends WebAssembly.Instance {
  constructor(...args: unknown[]) {
    super(...args);
    memory = this.exports.memory;
  }
};

/** Answers a request for `/meter`, and gives `undefined` for any other request. */
export function reading(request: Request): Response | undefined {
  if (!request.url.endsWith("/meter")) return undefined;
  const storedBytes = [...sizes.values()].reduce((sum, size) => sum + size, 0);
  const wasmBytes = memory?.buffer.byteLength ?? 0;
  return Response.json({ ...totals, ...uploads, storedBytes, wasmBytes } satisfies Reading);
}

/** Counts a request that has been answered, if it was part of an upload. */
export function countUpload({ method, url, headers }: Request, response: Response): void {
  if (!url.includes("/uploads")) return;
  uploads.uploadedBytes += Number(headers.get("content-length"));
  if (method === "POST" && !url.endsWith("/uploads") && response.ok) uploads.uploadsFinished++;
}

export function metered(Inner: ObjectClass): ObjectClass {
  return class {
    readonly #construct: () => DurableObject;
    #inner: DurableObject;

    constructor(state: State, env: unknown) {
      totals.constructions++;
      count(state);
      this.#construct = () => new Inner(state, env);
      this.#inner = this.#construct();
    }

    /** With the header `Meter-Alarm`, the object loses its memory and then handles an alarm. */
    async fetch(request: Request): Promise<Response> {
      if (!request.headers.has("meter-alarm")) return this.#inner.fetch(request);
      this.#inner = this.#construct();
      await this.alarm();
      return Response.json({});
    }

    alarm() {
      totals.alarms++;
      return this.#inner.alarm?.();
    }

    webSocketMessage(socket: Socket, message: unknown) {
      return this.#inner.webSocketMessage?.(socket, message);
    }

    webSocketClose(socket: Socket, ...rest: unknown[]) {
      return this.#inner.webSocketClose?.(socket, ...rest);
    }

    webSocketError(socket: Socket, error: unknown) {
      return this.#inner.webSocketError?.(socket, error);
    }
  };
}

function count({ id, storage }: State): void {
  const exec = storage.sql.exec.bind(storage.sql);
  storage.sql.exec = (query, ...values) => {
    const cursor = exec(query, ...values);
    // A cursor's counters are final only after the caller has read its rows, so they are added
    // later.
    queueMicrotask(() => {
      totals.rowsWritten += cursor.rowsWritten;
      totals.rowsRead += cursor.rowsRead;
      if (cursor.rowsWritten > 0) sizes.set(String(id), storage.sql.databaseSize);
    });
    return cursor as never;
  };
  for (const method of ["setAlarm", "deleteAlarm"] as const) {
    const call = storage[method].bind(storage) as (...args: unknown[]) => Promise<void>;
    storage[method] = (...args: unknown[]) => {
      totals.rowsWritten++;
      return call(...args);
    };
  }
}
