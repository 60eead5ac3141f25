import { unreachable } from "./error.ts";

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 5000;

/** Waits before another attempt. The jitter spreads out the clients that one deploy has cut. */
export function backOff(failures: number, atLeastMs = 0, signal?: AbortSignal): Promise<void> {
  const pause = Math.min(FIRST_PAUSE_MS * 2 ** failures, LONGEST_PAUSE_MS);
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = (): void => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    const timer = setTimeout(
      () => {
        signal?.removeEventListener("abort", abort);
        resolve();
      },
      Math.max(atLeastMs, pause * (0.5 + Math.random() / 2)),
    );
    signal?.addEventListener("abort", abort, { once: true });
  });
}

/** Gives up waiting for `work` after `ms`, or when `signal` aborts. The caller stops the work. */
export function within<T>(ms: number, work: Promise<T>, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const expire = (): void => fail(unreachable(`nothing came for ${ms / 1000} s`));
    const abort = (): void => fail(signal?.reason);
    // A timer of more than 2^31 ms, such as Infinity, would fire at once.
    const timer = setTimeout(expire, Math.min(ms, 2 ** 31 - 1));
    function release(): void {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
    function fail(error: unknown): void {
      release();
      reject(error);
    }
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) abort();
    work.then((value) => {
      release();
      resolve(value);
    }, fail);
  });
}
