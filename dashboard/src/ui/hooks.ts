import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import type { RunwardenError } from "runwarden";
import { asApiError } from "../api/client.ts";
import { now } from "../api/clock.ts";

/** Gives the coordinator's time, and redraws the calling component every second. */
export function useNow(): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick((tick) => tick + 1), 1000);
    return () => clearInterval(timer);
  }, []);
  return now();
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Runwarden`;
  }, [title]);
}

export interface Polled<T> {
  /** The last value that was loaded. It is kept when a later load fails. */
  value?: T;
  error?: RunwardenError;
  /** When `value` was loaded. */
  at?: number;
  refresh: () => void;
}

/**
 * Loads a value, and loads it again `interval` milliseconds after each reply. Polling pauses while
 * the tab is hidden, because each request wakes a Durable Object. When `load` changes, the old
 * value is dropped.
 */
export function usePoll<T>(
  load: (() => Promise<T>) | undefined,
  interval: (value: T | undefined) => number,
): Polled<T> {
  const [state, setState] = useState<Omit<Polled<T>, "refresh">>({});
  const poke = useRef(() => {});

  useEffect(() => {
    if (!load) return;
    let timer: number | undefined;
    let latest: Omit<Polled<T>, "refresh"> = {};
    let [busy, again, stopped] = [false, false, false];

    const poll = async (): Promise<void> => {
      clearTimeout(timer);
      again = busy;
      if (busy || (document.hidden && latest.at)) return;
      busy = true;
      latest = await load().then(
        (value) => ({ value, at: now() }),
        (error) => ({ ...latest, error: asApiError(error) }),
      );
      busy = false;
      if (stopped) return;
      setState(latest);
      const pause = again ? 0 : interval(latest.value);
      if (pause < Infinity && latest.error?.transient !== false) timer = setTimeout(poll, pause);
    };

    poke.current = poll;
    document.addEventListener("visibilitychange", poll);
    void poll();
    return () => {
      stopped = true;
      poke.current = () => {};
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", poll);
      setState({});
    };
  }, [load, interval]);

  return { ...state, refresh: useCallback(() => poke.current(), []) };
}
