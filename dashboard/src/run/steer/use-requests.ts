import { useEffect, useRef, useState } from "preact/hooks";
import type { Call } from "runwarden";
import { readCalls } from "../../api/calls.ts";
import { asApiError, type Client } from "../../api/client.ts";
import { SECOND } from "../../model/format.ts";
import { outcomeOf, type Request, track } from "../../model/requests.ts";

export type Update = (key: string, change: Partial<Request>) => void;

/** Keeps the requests that the page has seen, and finds out how each one ended. */
export function useRequests(
  client: Client,
  runId: string,
  calls: Call[],
  shownKey: string | undefined,
): [Request[], Update] {
  const requests = useRef<Request[]>([]);
  const [, setDrawn] = useState(0);
  requests.current = track(requests.current, calls, shownKey);
  const update: Update = (key, change) => {
    requests.current = requests.current.map((one) =>
      one.key === key ? { ...one, ...change } : one,
    );
    setDrawn((drawn) => drawn + 1);
  };

  const unexplained = (): Request[] =>
    requests.current.filter((one) => !one.isListed && !one.outcome && !one.isSending);
  const keys = unexplained().map(({ key }) => key);
  useEffect(() => {
    let timer: number | undefined;
    let stopped = false;
    async function explain(): Promise<void> {
      const ids = unexplained().map(({ call }) => call.callId);
      if (ids.length === 0) return;
      try {
        const found = await readCalls(client, runId, ids);
        for (const request of unexplained()) {
          const now = found.get(request.call.callId);
          if (now) update(request.key, { outcome: outcomeOf(request, now) });
        }
      } catch (error) {
        // The page already says that it has no news, and the request says that it no longer waits.
        if (asApiError(error).transient && !stopped) timer = setTimeout(explain, 2 * SECOND);
      }
    }
    void explain();
    return () => {
      stopped = true;
      clearTimeout(timer);
    };
  }, [client, runId, keys.join()]);

  return [requests.current, update];
}
