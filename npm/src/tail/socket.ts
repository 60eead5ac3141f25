import type { Attempt } from "./resume.ts";

/** Gives the text frames of one WebSocket, until it closes or stops answering pings. */
export async function* socketFrames(
  url: string,
  { silenceMs, signal, opened }: Attempt,
): AsyncGenerator<string, void> {
  signal?.throwIfAborted();
  const socket = new WebSocket(url.replace(/^http/, "ws"));
  // The coordinator closes a socket after 24 MiB, which bounds this queue.
  const frames: string[] = [];
  let isClosed = false;
  let quietMs = 0;
  let wake = (): void => {};
  const close = (): void => {
    isClosed = true;
    wake();
  };
  signal?.addEventListener("abort", close);
  socket.addEventListener("open", opened);
  socket.addEventListener("close", close);
  socket.addEventListener("error", close);
  socket.addEventListener("message", ({ data }) => {
    quietMs = 0;
    if (data !== "pong") frames.push(String(data));
    wake();
  });
  // The runtime answers these without waking the coordinator's object.
  const ping = (): void => {
    if (socket.readyState === WebSocket.OPEN) socket.send("ping");
  };
  // Silence is counted in pings, not by a clock, because a hidden tab delays its timers and so its
  // pings. It also saves setting a timer for each frame.
  const intervalMs = Math.min(silenceMs / 3, 15_000);
  const pings = setInterval(() => {
    quietMs += intervalMs;
    if (quietMs >= silenceMs) close();
    else ping();
  }, intervalMs);

  try {
    while (frames.length > 0 || !isClosed) {
      if (frames.length === 0) await new Promise<void>((resolve) => (wake = resolve));
      signal?.throwIfAborted();
      for (const frame of frames.splice(0)) yield frame;
    }
    signal?.throwIfAborted();
  } finally {
    clearInterval(pings);
    signal?.removeEventListener("abort", close);
    // workerd may hold a closed connection for 10 s if its client has never sent anything.
    ping();
    socket.close();
  }
}
