import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import type { RunwardenError } from "runwarden";
import { asApiError } from "../api/client.ts";

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Runwarden`;
  }, [title]);
}

/** A request that has had no reply for this long is reported as a lack of news. */
const PATIENCE = 2500;
/** A request is given up after this long, so that one which hangs does not end the polling. */
const TIME_LIMIT = 20_000;
const RETRY_INTERVAL = 3000;
/** A hidden tab needs only its title, and each request wakes a Durable Object. */
const HIDDEN_INTERVAL = 15_000;

export interface Polled<T> {
  /** The last value that was loaded. It is kept when a later load fails. */
  value?: T;
  error?: RunwardenError;
  /**
   * Milliseconds since the last good reply, or since the first request. It is set only while loads
   * fail or one is overdue, and then grows each second.
   */
  silentFor?: number;
  refresh: () => void;
}

/** Whether to ask again. A reply that is not the API's comes from a proxy, and may pass too. */
export function mayPass(error: RunwardenError): boolean {
  return error.transient || error.code === "unexpected_reply";
}

/** Ends a load at the time limit, even one that ignores its signal. */
function limited<T>(load: (signal: AbortSignal) => Promise<T>, stop: AbortSignal): Promise<T> {
  const signal = AbortSignal.any([stop, AbortSignal.timeout(TIME_LIMIT)]);
  const { promise, resolve, reject } = Promise.withResolvers<T>();
  const giveUp = (): void => reject(signal.reason);
  signal.addEventListener("abort", giveUp);
  load(signal).then(resolve, reject);
  return promise.finally(() => signal.removeEventListener("abort", giveUp));
}

/**
 * Loads a value, and loads it again `interval` milliseconds after each reply. When `load` changes,
 * the old value is dropped and its request is aborted.
 */
export function usePoll<T>(
  load: ((signal: AbortSignal) => Promise<T>) | undefined,
  interval: (value: T | undefined) => number,
): Polled<T> {
  type News = Omit<Polled<T>, "refresh">;
  const [state, setState] = useState<{ from: typeof load; news: News }>();
  const poke = useRef(() => {});

  useEffect(() => {
    if (!load) return;
    const stop = new AbortController();
    let nextPoll: number | undefined;
    let nextTick: number | undefined;
    let news: News = {};
    let heardAt = performance.now();
    let busy = false;
    let again = false;

    const reportSilence = (): void => {
      clearTimeout(nextTick);
      nextTick = setTimeout(reportSilence, 1000);
      news = { ...news, silentFor: Math.max(1, performance.now() - heardAt) };
      setState({ from: load, news });
    };

    const poll = async (): Promise<void> => {
      clearTimeout(nextPoll);
      again = busy;
      if (busy) return;
      busy = true;
      if (!news.silentFor) nextTick = setTimeout(reportSilence, PATIENCE);
      news = await limited(load, stop.signal).then(
        (value) => ({ value }),
        (error) => ({ ...news, error: asApiError(error) }),
      );
      busy = false;
      if (stop.signal.aborted) return;
      if (news.error) {
        reportSilence();
        if (!mayPass(news.error)) return;
      } else {
        clearTimeout(nextTick);
        heardAt = performance.now();
        setState({ from: load, news });
      }
      // A failed load is repeated even where the last value needs no more polling.
      const usual = Math.min(interval(news.value), news.error ? RETRY_INTERVAL : Infinity);
      const pause = again ? 0 : Math.max(usual, document.hidden ? HIDDEN_INTERVAL : 0);
      if (pause < Infinity) nextPoll = setTimeout(poll, pause);
    };

    const pollIfShown = (): unknown => document.hidden || poll();
    poke.current = poll;
    document.addEventListener("visibilitychange", pollIfShown);
    void poll();
    return () => {
      stop.abort();
      poke.current = () => {};
      clearTimeout(nextPoll);
      clearTimeout(nextTick);
      document.removeEventListener("visibilitychange", pollIfShown);
      setState(undefined);
    };
  }, [load, interval]);

  const news = state?.from === load ? state?.news : undefined;
  return { ...news, refresh: useCallback(() => poke.current(), []) };
}
