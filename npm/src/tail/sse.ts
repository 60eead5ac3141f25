import type { Exchange, Http } from "../client/http.ts";
import { networkError, unexpectedReply } from "../error.ts";
import { within } from "../time.ts";
import type { Attempt } from "./resume.ts";
import { type SseMessage, SseParser } from "./sse-parser.ts";

/** Opens one SSE connection. Gives nothing if the coordinator says that nothing is left to read. */
export async function openSse(
  http: Http,
  exchange: Exchange,
  attempt: Attempt,
): Promise<AsyncGenerator<SseMessage, void> | undefined> {
  const reply = await http.response({
    ...exchange,
    headers: { ...exchange.headers, accept: "text/event-stream" },
    // The tail has its own rule for trying again.
    repeatable: false,
    timeoutMs: attempt.silenceMs,
    signal: attempt.signal,
  });
  if (reply.status === 204) return undefined;
  if (!reply.body || !reply.headers.get("content-type")?.startsWith("text/event-stream")) {
    await reply.body?.cancel();
    throw unexpectedReply(reply.status, `HTTP ${reply.status}, but not an event stream`);
  }
  return messages(reply.body.getReader(), attempt);
}

async function* messages(
  reader: ReadableStreamDefaultReader<Uint8Array>,
  { silenceMs, signal, opened }: Attempt,
): AsyncGenerator<SseMessage, void> {
  const parser = new SseParser();
  try {
    opened();
    for (;;) {
      // Only the wait for bytes is timed, so a slow consumer is not taken for a dead connection.
      const chunk = await within(silenceMs, reader.read(), signal).catch((error) => {
        throw networkError(error);
      });
      if (chunk.done) return;
      for (const message of parser.push(chunk.value)) {
        signal?.throwIfAborted();
        yield message;
      }
    }
  } finally {
    // Cancelling a stream that has broken rejects with the error that was just handled.
    reader.cancel().catch(() => {});
  }
}
