import { asApiError, type Client } from "./client.ts";
import { parseJson } from "./json.ts";
import type { Entry, StatusFrame } from "./types.ts";

const PING_INTERVAL = 15_000;
const FIRST_PAUSE = 250;
const LONGEST_PAUSE = 5000;

export type TailState = "loading" | "live" | "reconnecting" | "ended" | "refused";

export interface TailListener {
  entry(entry: Entry): void;
  state(state: TailState): void;
}

/**
 * Gives `listener` each event of a run once and in order, reconnecting as needed, until `signal`
 * aborts.
 */
export async function tail(
  client: Client,
  id: string,
  listener: TailListener,
  signal: AbortSignal,
): Promise<void> {
  let lastSeq = -1;
  let pause = FIRST_PAUSE;
  const take = (entry: Entry): void => {
    if (entry.seq <= lastSeq) return;
    lastSeq = entry.seq;
    listener.entry(entry);
  };
  const opened = (): void => {
    pause = FIRST_PAUSE;
    listener.state("live");
  };

  while (!signal.aborted) {
    try {
      // Catch up over HTTP before opening the socket. Pages arrive only as fast as they are asked
      // for, and a refused request says why, which a refused WebSocket does not.
      for (let more = true; more; ) {
        const page = await client.events(id, lastSeq);
        if (signal.aborted) return;
        page.events.forEach(take);
        more = page.more;
      }
      const socket = await client.stream(id, lastSeq);
      if (await follow(socket, take, opened, signal)) return listener.state("ended");
    } catch (error) {
      if (!asApiError(error).passing) return listener.state("refused");
    }
    listener.state("reconnecting");
    await new Promise((resolve) => setTimeout(resolve, pause * (0.5 + Math.random() / 2)));
    pause = Math.min(pause * 2, LONGEST_PAUSE);
  }
}

/** Resolves when the socket is done, to true if it sent the status frame that ends a tail. */
function follow(
  socket: WebSocket,
  take: (entry: Entry) => void,
  opened: () => void,
  signal: AbortSignal,
): Promise<boolean> {
  return new Promise((resolve) => {
    let heard = true;
    const leave = (): void => finish(false);
    const pings = setInterval(() => {
      if (!heard) return leave();
      heard = false;
      if (socket.readyState === WebSocket.OPEN) socket.send("ping");
    }, PING_INTERVAL);

    function finish(ended: boolean): void {
      clearInterval(pings);
      signal.removeEventListener("abort", leave);
      socket.close();
      resolve(ended);
    }

    signal.addEventListener("abort", leave);
    socket.onopen = opened;
    socket.onclose = leave;
    socket.onmessage = ({ data }: MessageEvent<string>) => {
      heard = true;
      if (data === "pong") return;
      const frame = (parseJson(data) ?? {}) as Entry | StatusFrame;
      if ("seq" in frame) take(frame);
      else if (frame.type === "status") finish(true);
    };
    if (signal.aborted) leave();
  });
}
