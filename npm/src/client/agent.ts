import type * as Api from "../wire.ts";
import {
  type CallOptions,
  discard,
  type Exchange,
  Http,
  type HttpOptions,
  type KeyedOptions,
  keyedPost,
} from "./http.ts";
import { type DownloadOptions, download } from "./run.ts";
import { baseUrl, headerText, segment } from "./text.ts";

export interface AgentOptions extends HttpOptions {
  agentUrl: string;
  agentToken: string;
  /** A random value that claims the run, so that no second agent can report for it. */
  instance?: string;
  can?: ("message" | "interrupt" | "collect" | "secrets")[];
}

/** The agent's routes, for an agent that reports without the supervisor. */
export class AgentClient {
  readonly #http: Http;

  /** A launch, or the reply of `createRun`, has the two options that are required. */
  constructor(options: AgentOptions) {
    this.#http = new Http(baseUrl("agentUrl", options.agentUrl), options.agentToken, options, {
      "runwarden-instance": options.instance && headerText(options.instance),
      "runwarden-can": options.can?.join(", "),
    });
  }

  assignment({ signal }: CallOptions = {}): Promise<Api.Assignment> {
    return this.#http.json({ path: "", signal });
  }

  /** `offset` is how many events came before these. Without it, a failure is not retried. */
  append(
    json: Api.RunEvent[],
    { offset, signal }: { offset?: number } & CallOptions = {},
  ): Promise<Api.Ack> {
    const repeatable = offset !== undefined;
    return this.#post({ path: "/events", query: { offset }, json, repeatable, signal });
  }

  /** `written` is how many events the agent has produced, sent or not. */
  heartbeat({ written, signal }: { written?: number } & CallOptions = {}): Promise<Api.Ack> {
    const headers = { "runwarden-written": written?.toString() };
    return this.#post({ path: "/heartbeat", headers, signal });
  }

  exit(json: Api.Exit, { signal }: CallOptions = {}): Promise<Api.Ack> {
    return this.#post({ path: "/exit", json, signal });
  }

  /** What opens the link, as in Node's `new WebSocket(url, { protocols, headers })`. */
  link(): { url: string; protocols: string[]; headers: { [name: string]: string } } {
    const url = this.#http.url("/link").replace(/^http/, "ws");
    return { url, protocols: ["runwarden.v1"], headers: Object.fromEntries(this.#http.headers()) };
  }

  inbox({ after, signal }: { after?: number } & CallOptions = {}): Promise<Api.Inbox> {
    return this.#http.json({ path: "/messages", query: { after }, signal });
  }

  /** Asks a person something. Repeat it with the same key to see whether they have answered. */
  ask(
    call: Api.AgentCall,
    options: KeyedOptions & { idempotencyKey: string },
  ): Promise<Api.AgentCallReply> {
    return this.#http.json(keyedPost("/calls", call, options));
  }

  async withdraw(callId: string, { signal }: CallOptions = {}): Promise<Api.Call> {
    const path = `/calls/${segment("A call's id", callId)}`;
    return this.#http.json({ method: "DELETE", path, repeatable: true, signal });
  }

  secrets({ signal }: CallOptions = {}): Promise<Api.Secrets> {
    return this.#http.json({ path: "/secrets", signal });
  }

  startUpload(upload: Api.NewUpload, options?: KeyedOptions): Promise<Api.Upload> {
    return this.#http.json(keyedPost("/uploads", upload, options));
  }

  /** Parts are numbered from 1. A slow line may need minutes for one, so there is no time limit. */
  async uploadPart(
    uploadId: string,
    part: number,
    bytes: Blob | ArrayBuffer | Uint8Array<ArrayBuffer>,
    { signal }: CallOptions = {},
  ): Promise<void> {
    const path = `/uploads/${segment("An upload's id", uploadId)}/${part}`;
    const patient = { repeatable: true, timeoutMs: Infinity, signal };
    return this.#http.send({ method: "PUT", path, bytes, ...patient }, discard);
  }

  async finishUpload(
    uploadId: string,
    json: Api.FinishUpload,
    { signal }: CallOptions = {},
  ): Promise<Api.Upload> {
    return this.#post({ path: `/uploads/${segment("An upload's id", uploadId)}`, json, signal });
  }

  checkpoints({ signal }: CallOptions = {}): Promise<Api.Checkpoints> {
    return this.#http.json({ path: "/checkpoints", signal });
  }

  async downloadCheckpoint(id: string, options: DownloadOptions = {}): Promise<Response> {
    return download(this.#http, `/checkpoints/${segment("A checkpoint's id", id)}`, options);
  }

  #post<T>(exchange: Exchange): Promise<T> {
    return this.#http.json({ method: "POST", repeatable: true, ...exchange });
  }
}
