import { within } from "../time.ts";
import type { Attempt } from "./resume.ts";

/** Gives the text frames of one WebSocket until it closes. Throws if it stops answering pings. */
export async function* socketFrames(
  url: string,
  { silenceMs, signal, opened }: Attempt,
): AsyncGenerator<string, void> {
  const socket = new WebSocket(url.replace(/^http/, "ws"));
  // The coordinator closes a socket after 24 MiB, which bounds this queue.
  const frames: string[] = [];
  let isClosed = false;
  let wake = (): void => {};
  const close = (): void => {
    isClosed = true;
    wake();
  };
  socket.addEventListener("open", opened);
  socket.addEventListener("close", close);
  socket.addEventListener("error", close);
  socket.addEventListener("message", ({ data }) => {
    if (data !== "pong") frames.push(String(data));
    wake();
  });
  // The runtime answers these without waking the coordinator's object.
  const ping = (): void => {
    if (socket.readyState === WebSocket.OPEN) socket.send("ping");
  };
  const pings = setInterval(ping, Math.min(silenceMs / 3, 15_000));

  try {
    while (frames.length > 0 || !isClosed) {
      if (frames.length === 0) {
        await within(silenceMs, new Promise<void>((resolve) => (wake = resolve)), signal);
      }
      for (const frame of frames.splice(0)) {
        signal?.throwIfAborted();
        yield frame;
      }
    }
  } finally {
    clearInterval(pings);
    // workerd may hold a closed connection for 10 s if its client has never sent anything.
    ping();
    socket.close();
  }
}
