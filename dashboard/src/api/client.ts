import { syncClock } from "./clock.ts";
import { parseJson } from "./json.ts";
import type {
  Answer,
  Call,
  CallPage,
  CallState,
  Cancel,
  ErrorReply,
  EventPage,
  PatchRun,
  Run,
  RunPage,
  Settings,
  ViewerToken,
} from "./types.ts";

const REPLY_TIMEOUT = 60_000;

export class ApiError extends Error {
  /** The HTTP status, or 0 if no reply came. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may succeed later. */
  get passing(): boolean {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export function asApiError(error: unknown): ApiError {
  return error instanceof ApiError ? error : new ApiError(0, "The coordinator cannot be reached.");
}

/** The public API, as the app or as the viewer of one run. */
export class Client {
  readonly role: "app" | "viewer";
  readonly #token: string;
  readonly #onRefused?: () => void;

  /** An empty token is for a coordinator with `AUTH = "none"`. */
  constructor(role: Client["role"], token: string, onRefused?: () => void) {
    this.role = role;
    this.#token = token;
    this.#onRefused = onRefused;
  }

  settings(): Promise<Settings> {
    return this.#request("GET", "config");
  }

  runs(query: URLSearchParams): Promise<RunPage> {
    return this.#request("GET", `runs?${query}`);
  }

  run(id: string): Promise<Run> {
    return this.#request("GET", runPath(id));
  }

  events(id: string, lastSeq: number): Promise<EventPage> {
    return this.#request("GET", `${runPath(id)}/events?late=true&limit=5000&lastSeq=${lastSeq}`);
  }

  /**
   * Gives the calls oldest first. A run has at most 64 unanswered calls, so one page a state is
   * enough.
   */
  async unansweredCalls(
    id: string,
    states: CallState[] = ["approval", "pending", "running"],
  ): Promise<Call[]> {
    const pages = await Promise.all(
      states.map((state) => this.#request<CallPage>("GET", `${runPath(id)}/calls?state=${state}`)),
    );
    // A call that changes state between these requests can be in two pages, so repeats are dropped.
    const calls = new Map(pages.flatMap((page) => page.calls).map((call) => [call.callId, call]));
    return [...calls.values()].sort((a, b) => a.createdAt - b.createdAt);
  }

  async viewerToken(id: string): Promise<string> {
    if (this.role === "viewer") return this.#token;
    return (await this.#request<ViewerToken>("GET", `${runPath(id)}/viewer-token`)).viewerToken;
  }

  /**
   * Opens a tail with the viewer token. A browser cannot set headers on a WebSocket, so the token
   * goes in the URL, where the API key is not accepted.
   */
  async stream(id: string, lastSeq: number): Promise<WebSocket> {
    const token = await this.viewerToken(id);
    const query = new URLSearchParams({ late: "true", lastSeq: String(lastSeq), token });
    const url = new URL(`${runPath(id)}/stream?${query}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    return new WebSocket(url);
  }

  patch(id: string, body: PatchRun): Promise<Run> {
    return this.#request("PATCH", runPath(id), body);
  }

  cancel(id: string, body: Cancel): Promise<Run> {
    return this.#request("POST", `${runPath(id)}/cancel`, body);
  }

  answer(id: string, callId: string, body: Answer): Promise<Call> {
    return this.#request("POST", `${runPath(id)}/calls/${encodeURIComponent(callId)}`, body);
  }

  async #request<T>(method: string, path: string, body?: object): Promise<T> {
    if (/[^ -~]/.test(this.#token)) throw new ApiError(401, "No token has such characters.");
    const headers = new Headers();
    if (this.#token) headers.set("authorization", `Bearer ${this.#token}`);
    if (body) headers.set("content-type", "application/json");
    const response = await fetch(path, {
      method,
      headers,
      body: JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.timeout(REPLY_TIMEOUT),
    });
    syncClock(response.headers.get("date"));
    const reply = parseJson(await response.text());
    if (response.ok && reply) return reply as T;
    if (response.status === 401) this.#onRefused?.();
    const { error } = (reply ?? {}) as Partial<ErrorReply>;
    throw new ApiError(
      response.status,
      error ?? `An unexpected reply came: HTTP ${response.status}.`,
    );
  }
}

function runPath(id: string): string {
  return `runs/${encodeURIComponent(id)}`;
}
