import type { Run } from "../e2e/support/index.ts";
import type { Ledger } from "./ledger.ts";
import { openSocket, persist } from "./network.ts";

/** Tails a run to its end, resuming after each break. Repeated frames are kept for the checker. */
export async function view(run: Run, ledger: Ledger, usesSocket: boolean, signal: AbortSignal) {
  // A tail with late events lasts until the bridge closes, which takes an hour for a killed agent.
  const tail: Ledger["tail"] = { late: ledger.kind !== "killed", events: [] };
  ledger.tail = tail;
  tail.record = await persist(signal, async () => {
    const query = `late=${tail.late}&lastSeq=${tail.events.at(-1)?.seq ?? -1}`;
    const url = `${run.api.url}${run.path}/stream?token=${run.viewerToken}&${query}`;
    for await (const text of (usesSocket ? socketFrames : streamFrames)(url, signal)) {
      const frame = JSON.parse(text);
      if (frame.type === "status") return frame.record;
      tail.events.push(frame);
    }
  });
}

async function* socketFrames(url: string, signal: AbortSignal): AsyncGenerator<string> {
  const { socket, frames } = await openSocket(url, signal);
  try {
    yield* frames;
  } finally {
    socket.terminate();
  }
}

async function* streamFrames(url: string, signal: AbortSignal): AsyncGenerator<string> {
  const { body } = await fetch(url, { signal });
  let rest = "";
  for await (const text of body?.pipeThrough(new TextDecoderStream()) ?? []) {
    const messages = (rest + text).split("\n\n");
    rest = messages.pop() ?? "";
    yield* messages.flatMap((message) => /^data: ?(.*)$/m.exec(message)?.[1] ?? []);
  }
}
