// The four handlers, for any chat client's format.
import type { Runwarden } from "../client/runwarden.ts";
import { RunwardenError } from "../error.ts";
import type { JsonObject } from "../wire.ts";
import { follow, type TurnEvent } from "./follow.ts";
import { type History, readHistory } from "./history.ts";
import { readMessage } from "./message.ts";
import { sseBody } from "./sse.ts";
import { type Chat, Thread } from "./thread.ts";

/** What differs between the chat clients. */
export interface Format {
  /** Gives the AG-UI content of the client's message. */
  content(message: JsonObject): unknown;
  history(history: History): unknown;
  /** Gives the SSE frames of a turn. */
  frames(
    turn: AsyncIterable<TurnEvent>,
    about: { request: Request; threadId: string; runId: string },
  ): AsyncGenerator<string>;
  streamHeaders?: Record<string, string>;
}

const PRIVATE = { "cache-control": "no-store" };

export function serveChat(runwarden: Runwarden, threadId: string, format: Format): Chat {
  const thread = new Thread(runwarden, threadId);

  function stream(request: Request, runId: string): Response {
    const body = sseBody(request.signal, (signal) =>
      format.frames(follow(thread, runId, signal), { request, threadId, runId }),
    );
    const headers = {
      "content-type": "text/event-stream",
      // A proxy that compresses or buffers the stream would hold its words back.
      "cache-control": "no-store, no-transform",
      "x-accel-buffering": "no",
      ...format.streamHeaders,
    };
    return new Response(body, { headers });
  }

  return {
    send: (request, run) =>
      readMessage(request, format.content)
        .then((message) => thread.start(message, run))
        .then((runId) => stream(request, runId), refusal),
    history: (request) =>
      readHistory(thread, request.signal).then(
        (history) => Response.json(format.history(history), { headers: PRIVATE }),
        refusal,
      ),
    resume: (request) =>
      thread
        .runToResume(request)
        .then((runId) => (runId ? stream(request, runId) : noContent()), refusal),
    stop: () => thread.stop().then(noContent, refusal),
  };
}

function noContent(): Response {
  return new Response(null, { status: 204, headers: PRIVATE });
}

function refusal(error: unknown): Response {
  if (!(error instanceof RunwardenError)) throw error;
  // A 401 is about the backend's key. Passed on, it would tell the user to sign in again.
  const status = error.status < 400 || error.status === 401 ? 502 : error.status;
  return Response.json({ error: error.message, code: error.code }, { status, headers: PRIVATE });
}
