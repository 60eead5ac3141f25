import type { CallOptions } from "../client/http.ts";
import { RunwardenError, unreachable } from "../error.ts";
import { backOff } from "../time.ts";

export interface ResumeOptions extends CallOptions {
  /** A connection that is silent for this long is replaced. The default is 45,000. */
  silenceMs?: number;
  /** The tail throws once it has had no connection for this long. The default is 300,000. */
  reconnectForMs?: number;
  /** Hears of each connection, and of each cut or failed attempt. */
  onState?: (state: "live" | "reconnecting") => void;
}

/** What one connection of a tail is given. */
export interface Attempt extends CallOptions {
  silenceMs: number;
  opened(): void;
}

/**
 * Yields from one connection after another. A connection returns true only if it has seen the
 * run's end, so every other way in which it can finish is a cut.
 */
export async function* resume<T>(
  connect: (attempt: Attempt) => AsyncGenerator<T, boolean>,
  // A quiet SSE stream has a comment every 15 s, so the default allows for two that are late.
  { signal, onState, silenceMs = 45_000, reconnectForMs = 300_000 }: ResumeOptions,
): AsyncGenerator<T, void> {
  let failures = 0;
  let cutAt: number | undefined;
  const opened = (): void => {
    failures = 0;
    cutAt = undefined;
    onState?.("live");
  };

  for (;;) {
    let cut: RunwardenError;
    try {
      if (yield* connect({ signal, silenceMs, opened })) return;
      cut = unreachable("the connection closed before the run's end");
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof RunwardenError && error.transient)) throw error;
      cut = error;
    }
    cutAt ??= Date.now();
    const leftMs = cutAt + reconnectForMs - Date.now();
    if (leftMs <= 0) throw cut;
    onState?.("reconnecting");
    await backOff(failures++, Math.min(cut.retryAfterMs ?? 0, leftMs, 60_000), signal);
  }
}
