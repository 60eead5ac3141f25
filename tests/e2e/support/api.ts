import { until } from "./wait.ts";

// biome-ignore lint/suspicious/noExplicitAny: tests look at replies as a stranger would, untyped
export type Json = any;

export interface Reply {
  status: number;
  headers: Headers;
  text: string;
  /** The parsed body, if it is JSON. */
  body: Json;
}

export interface RequestOptions {
  /** Text, bytes and streams are sent as they are, anything else as JSON. */
  body?: unknown;
  /** Replaces the usual bearer token; `null` sends none. */
  token?: string | null;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export function parse(text: string): Json {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The body of a 2xx reply. Any other throws. */
export async function check(pending: Reply | Promise<Reply>): Promise<Json> {
  const reply = await pending;
  if (reply.status >= 300) throw new Error(`HTTP ${reply.status}: ${reply.text.slice(0, 500)}`);
  return reply.body;
}

/** The app's side of a coordinator. */
export class Api {
  readonly url: string;
  readonly key: string;

  constructor(url: string, key: string) {
    this.url = url;
    this.key = key;
  }

  /** Sends a request, with the API key by default, and leaves the response unread. */
  open(method: string, path: string, options: RequestOptions = {}): Promise<Response> {
    const { body, token = this.key, headers, signal } = options;
    const raw =
      typeof body === "string" || body instanceof Uint8Array || body instanceof ReadableStream;
    return fetch(this.url + path, {
      method,
      headers: {
        ...(token !== null && { authorization: `Bearer ${token}` }),
        ...(body !== undefined && { "content-type": "application/json" }),
        ...headers,
      },
      body: raw ? body : JSON.stringify(body),
      duplex: "half",
      signal,
    });
  }

  /** Sends a request and reads the reply, whatever its status. */
  async request(method: string, path: string, options?: RequestOptions): Promise<Reply> {
    const response = await this.open(method, path, options);
    const text = await response.text();
    return { status: response.status, headers: response.headers, text, body: parse(text) };
  }

  get(path: string): Promise<Json> {
    return check(this.request("GET", path));
  }

  async createRun(body: Json = {}, options?: RequestOptions): Promise<Run> {
    return new Run(this, await check(this.request("POST", "/runs", { body, ...options })));
  }
}

/** One run, from every side. Only `agent`, `trySay` and `callTool` give a whole reply; the rest `check` it. */
export class Run {
  readonly api: Api;
  declare readonly runId: string;
  declare readonly threadId: string;
  declare readonly agentUrl: string;
  declare readonly bridgeUrl: string;
  declare readonly agentToken: string;
  declare readonly bridgeToken: string;
  declare readonly viewerToken: string;

  /** `created` is the reply to `POST /runs`, or a launch. */
  constructor(api: Api, created: Json) {
    this.api = api;
    Object.assign(this, created);
  }

  get path(): string {
    return `/runs/${this.runId}`;
  }

  record(): Promise<Json> {
    return this.api.get(this.path);
  }

  /** Waits until the record matches, and returns it. */
  until(matches: (record: Json) => unknown, timeout?: number): Promise<Json> {
    let record: Json;
    const poll = async () => {
      record = await this.record();
      return matches(record) && record;
    };
    const describe = () => `${matches}; the record is ${JSON.stringify(record)}`;
    return until(poll, { timeout, interval: 100, describe });
  }

  ended(timeout?: number): Promise<Json> {
    return this.until((record) => record.status !== "running", timeout);
  }

  /** The whole log, as `{seq, at, chunk}`. */
  async events({ late = false } = {}): Promise<Json[]> {
    const events: Json[] = [];
    for (let more = true; more; ) {
      const query = `lastSeq=${events.length - 1}&limit=10000&late=${late}`;
      const page = await this.api.get(`${this.path}/events?${query}`);
      events.push(...page.events);
      more = page.more;
    }
    return events;
  }

  async chunks(options?: { late?: boolean }): Promise<Json[]> {
    return (await this.events(options)).map((event) => event.chunk);
  }

  patch(body: Json): Promise<Json> {
    return check(this.api.request("PATCH", this.path, { body }));
  }

  cancel(body?: Json): Promise<Json> {
    return check(this.api.request("POST", `${this.path}/cancel`, { body }));
  }

  /** Sends the agent a message, and gives the whole reply. */
  trySay(body: Json, options?: RequestOptions): Promise<Reply> {
    return this.api.request("POST", `${this.path}/messages`, { body, ...options });
  }

  say(body: Json, options?: RequestOptions): Promise<Json> {
    return check(this.trySay(body, options));
  }

  /** The first page of calls. */
  async calls(state?: string): Promise<Json[]> {
    return (await this.api.get(`${this.path}/calls${state ? `?state=${state}` : ""}`)).calls;
  }

  /** Waits for a call in that state. */
  call(state: string): Promise<Json> {
    const describe = () => `a call in the state ${state}`;
    return until(async () => (await this.calls(state))[0], { describe });
  }

  answer(callId: string, body: Json): Promise<Json> {
    return check(this.api.request("POST", `${this.path}/calls/${callId}`, { body }));
  }

  /** POSTs to one of the agent's routes, such as `events?offset=0`. */
  agent(route: string, options?: RequestOptions): Promise<Reply> {
    const path = `/_agent/${this.runId}/${route}`;
    return this.api.request("POST", path, { token: this.agentToken, ...options });
  }

  append(events: Json, offset?: number): Promise<Json> {
    const route = offset === undefined ? "events" : `events?offset=${offset}`;
    return check(this.agent(route, { body: events }));
  }

  heartbeat(): Promise<Json> {
    return check(this.agent("heartbeat"));
  }

  exit(body: Json = { code: 0 }): Promise<Json> {
    return check(this.agent("exit", { body }));
  }

  /** Calls a host tool through `/tool-exec`. */
  callTool(name: string, args: Json = {}, options?: RequestOptions): Promise<Reply> {
    const request = { token: this.bridgeToken, body: { name, args }, ...options };
    return this.api.request("POST", `/tool-exec/${this.runId}`, request);
  }
}
