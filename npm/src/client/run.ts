import { type AgUiFrame, type AgUiOptions, tailAgUi } from "../tail/ag-ui.ts";
import { type TailFrame, type TailOptions, tailLog } from "../tail/log.ts";
import type * as Api from "../wire.ts";
import { type CallOptions, discard, type Http, type KeyedOptions, keyedPost } from "./http.ts";
import { segment } from "./text.ts";

export interface DownloadOptions extends CallOptions {
  /** The header `Range`, such as `bytes=1024-`. */
  range?: string;
  /** The header `If-Range`: the `ETag` of the part that you have. */
  ifRange?: string;
}

/** The routes of one run. Get one from `runwarden.run(runId)`. */
export class RunClient {
  readonly runId: string;
  readonly #http: Http;
  readonly #path: string;

  constructor(http: Http, runId: string) {
    this.runId = runId;
    this.#http = http;
    this.#path = `/runs/${segment("A run's id", runId)}`;
  }

  /** With `verdict`, the record also says whether the run is working, quiet, hung or dead. */
  record(query?: { verdict?: boolean } & CallOptions): Promise<Api.RunRecord> {
    return this.#get("", query);
  }

  /** Changes a live run's limits. With `extend` it is not retried, since a repeat would add more. */
  patch(json: Api.PatchRun, { signal }: CallOptions = {}): Promise<Api.RunRecord> {
    const repeatable = !json.extend;
    return this.#http.json({ method: "PATCH", path: this.#path, json, repeatable, signal });
  }

  cancel(json: Api.Cancel = {}, { signal }: CallOptions = {}): Promise<Api.RunRecord> {
    const path = `${this.#path}/cancel`;
    return this.#http.json({ method: "POST", path, json, repeatable: true, signal });
  }

  delete({ signal }: CallOptions = {}): Promise<void> {
    return this.#http.send(
      { method: "DELETE", path: this.#path, repeatable: true, signal },
      discard,
      // The attempt whose reply was lost may have deleted it.
      (error) => (error.code === "not_found" ? { value: undefined } : undefined),
    );
  }

  /** Gives the token that lets a browser read this run, and nothing else. */
  async viewerToken(options?: CallOptions): Promise<string> {
    return (await this.#get<Api.ViewerToken>("/viewer-token", options)).viewerToken;
  }

  /** Gives a page of the log. */
  events(
    query?: { lastSeq?: number; limit?: number; late?: boolean } & CallOptions,
  ): Promise<Api.EventPage> {
    return this.#get("/events", query);
  }

  /** Gives each entry of the log once, and then the status frame. It resumes after any cut. */
  tail(options: TailOptions = {}): AsyncGenerator<TailFrame, void> {
    return tailLog(this.#http, this.#path, options);
  }

  /** Gives the run as AG-UI events, up to the terminal one. It resumes after any cut. */
  agUi(options: AgUiOptions = {}): AsyncGenerator<AgUiFrame, void> {
    return tailAgUi(this.#http, { path: `${this.#path}/ag-ui` }, options);
  }

  calls(query?: { state?: Api.CallState; cursor?: string } & CallOptions): Promise<Api.CallPage> {
    return this.#get("/calls", query);
  }

  approve(callId: string, options?: CallOptions): Promise<Api.Call> {
    return this.answer(callId, { approve: true }, options);
  }

  deny(callId: string, reason?: string, options?: CallOptions): Promise<Api.Call> {
    return this.answer(callId, { approve: false, reason }, options);
  }

  /** This is never retried, because a repeat could not tell its own answer from another's. */
  async answer(callId: string, json: Api.Answer, { signal }: CallOptions = {}): Promise<Api.Call> {
    const path = `${this.#path}/calls/${segment("A call's id", callId)}`;
    return this.#http.json({ method: "POST", path, json, signal });
  }

  /** Sends the agent a message. */
  send(message: Api.SendMessage, options?: KeyedOptions): Promise<Api.MessageSent> {
    return this.#http.json(keyedPost(`${this.#path}/messages`, message, options));
  }

  messages(query?: { cursor?: string } & CallOptions): Promise<Api.MessagePage> {
    return this.#get("/messages", query);
  }

  artifacts(options?: CallOptions): Promise<Api.Artifacts> {
    return this.#get("/artifacts", options);
  }

  /** Gives an artifact as a response whose body has not been read yet. */
  async download(name: string, options: DownloadOptions = {}): Promise<Response> {
    const parts = name.split("/").map((part) => segment("A part of an artifact's name", part));
    return download(this.#http, `${this.#path}/artifacts/${parts.join("/")}`, options);
  }

  #get<T>(route: string, { signal, ...query }: CallOptions = {}): Promise<T> {
    return this.#http.json({ path: this.#path + route, query, signal });
  }
}

export function download(http: Http, path: string, options: DownloadOptions): Promise<Response> {
  const headers = { range: options.range, "if-range": options.ifRange };
  return http.response({ path, headers, signal: options.signal });
}
