// Sends requests, and repeats those that are safe to repeat.
import { networkError, RunwardenError, unexpectedReply } from "../error.ts";
import { backOff, within } from "../time.ts";
import type { ErrorReply } from "../wire.ts";
import { headerText, randomKey } from "./text.ts";

export interface HttpOptions {
  /** Replaces the global `fetch`, as in `(url, init) => env.RUNWARDEN.fetch(url, init)`. */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
  /** How often a request that is safe to repeat is repeated. The default is 6. */
  retries?: number;
  /** How long one attempt waits for its reply. The default is 60,000. */
  timeoutMs?: number;
  /** Replaces `JSON.parse`, for example to keep 64-bit numbers exact. */
  parseJson?: (text: string) => unknown;
}

export interface CallOptions {
  signal?: AbortSignal;
}

export interface KeyedOptions extends CallOptions {
  /** Random by default, which covers the client's own retries. Give one to cover yours too. */
  idempotencyKey?: string;
}

export interface Exchange extends CallOptions {
  method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** Appended to the base URL. */
  path: string;
  query?: object;
  headers?: { [name: string]: string | undefined };
  json?: unknown;
  bytes?: Blob | ArrayBuffer | Uint8Array<ArrayBuffer>;
  /** Whether sending it twice does no more than sending it once. Only a GET is by default. */
  repeatable?: boolean;
  timeoutMs?: number;
  /** Whether a repeat rejoins a long wait, so that a cut late in it uses up no retry. */
  rejoins?: boolean;
}

/** These refusals last until somebody acts, so the caller should hear of them at once. */
const LASTING = ["not_configured", "schema_too_new", "queue_full", "storage_full"];
const LONGEST_RETRY_AFTER_MS = 60_000;
/** A request that stayed open this long had got through. Node's `fetch` cuts one after 300 s. */
const LONG_WAIT_MS = 60_000;

/** A POST that its idempotency key makes safe to repeat. */
export function keyedPost(path: string, json: unknown, options: KeyedOptions = {}): Exchange {
  const headers = { "idempotency-key": headerText(options.idempotencyKey ?? randomKey()) };
  return { method: "POST", path, json, headers, repeatable: true, signal: options.signal };
}

export class Http {
  readonly #base: string;
  readonly #token: string;
  readonly #options: HttpOptions;
  readonly #headers: Exchange["headers"];

  constructor(base: URL, token: string | undefined, options: HttpOptions, headers = {}) {
    this.#base = base.origin + base.pathname.replace(/\/+$/, "");
    this.#token = token?.trim() ?? "";
    this.#options = options;
    this.#headers = headers;
  }

  url(path: string, query: object = {}): string {
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = new URLSearchParams(
      given.map(([name, value]): [string, string] => [name, String(value)]),
    );
    return this.#base + path + (given.length > 0 ? `?${search}` : "");
  }

  headers(extra: Exchange["headers"] = {}): Headers {
    if (/[^ -~]/.test(this.#token)) {
      const error = "No key or token has such characters.";
      throw new RunwardenError(401, { code: "unauthorized", error });
    }
    const headers = new Headers();
    if (this.#token) headers.set("authorization", `Bearer ${this.#token}`);
    for (const [name, value] of Object.entries({ ...this.#headers, ...extra })) {
      if (value !== undefined) headers.set(name, value);
    }
    return headers;
  }

  /** Reads a JSON object or array. */
  parse<T>(text: string, status = 200): T {
    const value = this.#tryParse(text);
    if (value) return value as T;
    throw unexpectedReply(status, `HTTP ${status}, but not the API's JSON`);
  }

  /** Gives the reply's JSON. A reply that is cut short counts as a failed attempt. */
  json<T>(exchange: Exchange): Promise<T> {
    return this.send(exchange, async (reply) => this.parse<T>(await reply.text(), reply.status));
  }

  /** Gives the reply as soon as its headers have come. */
  response(exchange: Exchange): Promise<Response> {
    return this.send(exchange, async (reply) => reply);
  }

  /** Gives what `read` makes of a 2xx reply. `forgive` may accept the refusal of a repeat. */
  async send<T>(
    exchange: Exchange,
    read: (reply: Response) => Promise<T>,
    forgive?: (error: RunwardenError) => { value: T } | undefined,
  ): Promise<T> {
    const { method = "GET", repeatable = method === "GET", json, signal } = exchange;
    const url = this.url(exchange.path, exchange.query);
    const headers = this.headers(exchange.headers);
    if (json !== undefined) headers.set("content-type", "application/json");
    // A followed redirect would turn a POST into a GET, whose reply would look like success.
    const init: RequestInit = { method, headers, redirect: "manual" };
    init.body = exchange.bytes ?? JSON.stringify(json);
    const retries = repeatable ? (this.#options.retries ?? 6) : 0;
    const timeoutMs = exchange.timeoutMs ?? this.#options.timeoutMs ?? 60_000;

    for (let failures = 0; ; failures++) {
      signal?.throwIfAborted();
      const sentAt = Date.now();
      const attempt = new AbortController();
      init.signal = signal ? AbortSignal.any([signal, attempt.signal]) : attempt.signal;
      try {
        return await within(timeoutMs, this.#fetch(url, { ...init }).then(read), signal);
      } catch (cause) {
        attempt.abort();
        signal?.throwIfAborted();
        const error = networkError(cause);
        const forgiven = failures > 0 && forgive?.(error);
        if (forgiven) return forgiven.value;
        if (exchange.rejoins && Date.now() - sentAt >= LONG_WAIT_MS) failures = 0;
        if (failures >= retries || !isWorthRepeating(error)) throw error;
        await backOff(failures, error.retryAfterMs, signal);
      }
    }
  }

  async #fetch(url: string, init: RequestInit): Promise<Response> {
    // Browsers and workerd refuse a `fetch` that is called as another object's method.
    const send = this.#options.fetch ?? fetch;
    const reply = await send(url, init);
    if (reply.ok) return reply;
    const retryAfterMs = Number(reply.headers.get("retry-after")) * 1000 || undefined;
    const body: Partial<ErrorReply> = this.#tryParse(await reply.text()) ?? {};
    if (typeof body.error === "string" && typeof body.code === "string") {
      throw new RunwardenError(reply.status, body as ErrorReply, { retryAfterMs });
    }
    // A browser hides the status of a redirect.
    const status = reply.status || 302;
    const hint = status < 400 ? ", a redirect. Use the coordinator's own URL" : "";
    throw unexpectedReply(status, `HTTP ${status}${hint}`, retryAfterMs);
  }

  #tryParse(text: string): object | undefined {
    try {
      const value = (this.#options.parseJson ?? JSON.parse)(text);
      return typeof value === "object" && value !== null ? value : undefined;
    } catch {
      return undefined;
    }
  }
}

function isWorthRepeating(error: RunwardenError): boolean {
  const isSoon = (error.retryAfterMs ?? 0) <= LONGEST_RETRY_AFTER_MS;
  return error.transient && isSoon && !LASTING.includes(error.code);
}

/** For a reply that has nothing to read. */
export async function discard(reply: Response): Promise<void> {
  await reply.body?.cancel();
}
