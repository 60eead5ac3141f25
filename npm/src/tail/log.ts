// Follows a run's log, over SSE or a WebSocket.
import type { Http } from "../client/http.ts";
import type { Entry, EventPage, StatusFrame, ViewerToken } from "../wire.ts";
import { type Attempt, type ResumeOptions, resume } from "./resume.ts";
import { socketFrames } from "./socket.ts";
import { openSse } from "./sse.ts";

/** Tell the two apart with `"chunk" in frame`. */
export type TailFrame = Entry | StatusFrame;

export interface TailOptions extends ResumeOptions {
  /** Starts after this entry. */
  lastSeq?: number;
  /** Goes on past the run's end, until its bridge closes. */
  late?: boolean;
  /** Uses a WebSocket, which lets the coordinator's object hibernate while the run is quiet. */
  webSocket?: boolean;
  /** The token for the WebSocket's URL. Without it, the client asks for it with the API key. */
  viewerToken?: string;
}

const PAGE_EVENTS = 5000;

export function tailLog(
  http: Http,
  run: string,
  options: TailOptions,
): AsyncGenerator<TailFrame, void> {
  const position = { lastSeq: options.lastSeq ?? -1, late: options.late };

  async function* overSse(attempt: Attempt): AsyncGenerator<TailFrame, void> {
    const messages = await openSse(http, { path: `${run}/stream`, query: position }, attempt);
    for await (const { data } of messages ?? []) yield http.parse(data);
  }

  async function* overSocket(attempt: Attempt): AsyncGenerator<TailFrame, void> {
    const get = <T>(route: string, query?: object): Promise<T> =>
      http.json({ path: run + route, query, repeatable: false, signal: attempt.signal });
    // This catches up over HTTP first. Pages arrive only as fast as they are asked for, and a
    // refused request says why, which a refused WebSocket does not.
    for (let more = true; more; ) {
      const page = await get<EventPage>("/events", { ...position, limit: PAGE_EVENTS });
      yield* page.events;
      more = page.more;
    }
    // A browser cannot set a WebSocket's headers, and the API key is not accepted in a URL.
    const token = options.viewerToken ?? (await get<ViewerToken>("/viewer-token")).viewerToken;
    const url = http.url(`${run}/stream`, { ...position, token });
    for await (const text of socketFrames(url, attempt)) yield http.parse(text);
  }

  return resume(async function* (attempt) {
    for await (const frame of (options.webSocket ? overSocket : overSse)(attempt)) {
      attempt.signal?.throwIfAborted();
      if ("seq" in frame) {
        position.lastSeq = frame.seq;
        yield frame;
      } else if (frame.type === "status") {
        yield frame;
        return true;
      }
    }
    return false;
  }, options);
}
