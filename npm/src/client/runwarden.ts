import { type AgUiFrame, type AgUiOptions, tailAgUi } from "../tail/ag-ui.ts";
import type * as Api from "../wire.ts";
import { type CallOptions, Http, type HttpOptions, type KeyedOptions, keyedPost } from "./http.ts";
import { RunClient } from "./run.ts";
import { baseUrl, segment } from "./text.ts";

export interface RunwardenOptions extends HttpOptions {
  /** The coordinator's address. */
  url: string | URL;
  /** The API key, or one run's viewer token. A coordinator with `AUTH = "none"` needs neither. */
  key?: string;
}

export interface RunFilter {
  status?: Api.Status;
  phase?: Api.Phase;
  /** Runs with a call that waits for approval or an answer. */
  waiting?: boolean;
  /** Runs that the watchdog has warned. */
  warned?: boolean;
  owner?: string;
  threadId?: string;
  limit?: number;
  cursor?: string;
}

/** The routes of the app and of viewers. */
export class Runwarden {
  readonly #http: Http;

  constructor(options: RunwardenOptions) {
    this.#http = new Http(baseUrl("url", options.url), options.key, options);
  }

  createRun(body: Api.CreateRun = {}, options?: KeyedOptions): Promise<Api.Created> {
    return this.#http.json(keyedPost("/runs", body, options));
  }

  /** Gives a page of runs, newest first. */
  listRuns(filter: RunFilter = {}, { signal }: CallOptions = {}): Promise<Api.RunPage> {
    // An unset variable must not list everyone's runs. It is sent as empty, which is refused.
    const query = { ...filter };
    for (const name of ["owner", "threadId"] as const) if (name in query) query[name] ??= "";
    return this.#http.json({ path: "/runs", query, signal });
  }

  /** The routes of one run. This makes no request. */
  run(runId: string): RunClient {
    return new RunClient(this.#http, runId);
  }

  /** Gives a page of a thread's conversation across its runs, oldest first. */
  async threadMessages(
    threadId: string,
    { signal, ...query }: { cursor?: string } & CallOptions = {},
  ): Promise<Api.ThreadPage> {
    const path = `/threads/${segment("A thread's id", threadId)}/messages`;
    return this.#http.json({ path, query, signal });
  }

  /** Starts the run that `input` names, or rejoins it, and follows it as `run.agUi()` does. */
  agUi(input: Api.AgUiInput, options: AgUiOptions = {}): AsyncGenerator<AgUiFrame, void> {
    return tailAgUi(this.#http, { method: "POST", path: "/ag-ui", json: input }, options);
  }

  /** Gives the effective settings, and warnings about them. */
  config({ signal }: CallOptions = {}): Promise<Api.Settings> {
    return this.#http.json({ path: "/config", signal });
  }

  health({ signal }: CallOptions = {}): Promise<{ ok: true }> {
    return this.#http.json({ path: "/health", signal });
  }

  openApi({ signal }: CallOptions = {}): Promise<Api.JsonObject> {
    return this.#http.json({ path: "/openapi.json", signal });
  }
}
