import {
  type Call,
  type CallState,
  type RunFilter,
  type RunPage,
  Runwarden,
  RunwardenError,
} from "runwarden";
import { parseReply } from "./reply.ts";

/** Gives any error a message that suits the page. A browser's own reasons say nothing useful. */
export function asApiError(error: unknown): RunwardenError {
  if (error instanceof RunwardenError && error.code !== "unreachable") return error;
  const reply = { code: "unreachable", error: "The coordinator cannot be reached." };
  return new RunwardenError(0, reply, { cause: error });
}

export interface TimedPage extends RunPage {
  /** The coordinator's time, since the browser's clock may be wrong. */
  now: number;
}

/** The package's client, set up for the page: as the app, or as the viewer of one run. */
export class Client extends Runwarden {
  readonly role: "app" | "viewer";
  /** A viewer has the token that a WebSocket needs already, and may not ask for it. */
  readonly viewerToken?: string;
  readonly #closing: AbortController;
  readonly #listed: { at: number };

  /** An empty token is for a coordinator with `AUTH = "none"`. */
  constructor(role: Client["role"], token: string, onRefused?: () => void) {
    const closing = new AbortController();
    const listed = { at: 0 };
    super({
      url: new URL(".", location.origin + location.pathname),
      key: token,
      // The pages show an outage at once, and poll until it has passed.
      retries: 0,
      parseJson: parseReply,
      async fetch(url, init) {
        const signal = AbortSignal.any([closing.signal, init.signal ?? closing.signal]);
        const response = await fetch(url, { ...init, signal, cache: "no-store" });
        listed.at = Number(response.headers.get("runwarden-time") ?? listed.at);
        if (response.status === 401) onRefused?.();
        return response;
      },
    });
    this.role = role;
    if (role === "viewer") this.viewerToken = token;
    this.#closing = closing;
    this.#listed = listed;
  }

  /** Aborts its requests and refuses new ones, so that nothing outlives a sign-out. */
  close(): void {
    this.#closing.abort();
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  async timedPage(filter: RunFilter, signal: AbortSignal): Promise<TimedPage> {
    return { ...(await this.listRuns(filter, { signal })), now: this.#listed.at };
  }

  /** Gives the calls oldest first. */
  async unansweredCalls(
    id: string,
    states: CallState[] = ["approval", "pending", "running"],
    signal?: AbortSignal,
  ): Promise<Call[]> {
    const inState = async (state: CallState, cursor?: string): Promise<Call[]> => {
      const page = await this.run(id).calls({ state, cursor, signal });
      return page.cursor ? [...page.calls, ...(await inState(state, page.cursor))] : page.calls;
    };
    const pages = await Promise.all(states.map((state) => inState(state)));
    // A call that changes state between these requests can be in two pages, so repeats are dropped.
    const calls = new Map(pages.flat().map((call) => [call.callId, call]));
    return [...calls.values()].sort((a, b) => a.createdAt - b.createdAt);
  }
}
