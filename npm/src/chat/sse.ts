// Writes server-sent events to a browser.

/** Proxies close a connection that is silent for long, and an agent often is. */
const KEEP_ALIVE_MS = 15_000;

export function sseFrame(data: unknown, id?: number): string {
  return `${id === undefined ? "" : `id: ${id}\n`}data: ${JSON.stringify(data)}\n\n`;
}

/**
 * Reads frames only as fast as the browser takes them. If they throw, the body fails, so that the
 * connection does not close cleanly. Their signal aborts when the browser has gone.
 */
export function sseBody(
  requestSignal: AbortSignal,
  open: (signal: AbortSignal) => AsyncGenerator<string>,
): ReadableStream<Uint8Array> {
  const cancelled = new AbortController();
  const frames = open(AbortSignal.any([requestSignal, cancelled.signal]));
  const encoder = new TextEncoder();
  let keepAlive: ReturnType<typeof setInterval> | undefined;

  return new ReadableStream({
    async pull(body) {
      keepAlive = setInterval(() => body.enqueue(encoder.encode(":\n\n")), KEEP_ALIVE_MS);
      try {
        const { done, value } = await frames.next();
        if (cancelled.signal.aborted) return;
        if (done) body.close();
        else body.enqueue(encoder.encode(value));
      } finally {
        clearInterval(keepAlive);
      }
    },
    async cancel() {
      clearInterval(keepAlive);
      cancelled.abort();
      await frames.return(undefined);
    },
  });
}
