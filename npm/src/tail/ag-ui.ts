// Follows a run as plain AG-UI events.
import type { Exchange, Http } from "../client/http.ts";
import { headerText } from "../client/text.ts";
import { unexpectedReply } from "../error.ts";
import type { RunEvent } from "../wire.ts";
import { type ResumeOptions, resume } from "./resume.ts";
import { openSse } from "./sse.ts";

export interface AgUiFrame {
  /** Give it as `lastEventId` to go on after this event. */
  id: string;
  event: RunEvent;
}

export interface AgUiOptions extends ResumeOptions {
  /** Starts after this event. If that was the terminal event, there is nothing to give. */
  lastEventId?: string;
}

export function tailAgUi(
  http: Http,
  exchange: Exchange,
  options: AgUiOptions,
): AsyncGenerator<AgUiFrame, void> {
  let lastEventId = options.lastEventId ? headerText(options.lastEventId) : undefined;

  return resume(async function* (attempt) {
    const headers = { "last-event-id": lastEventId };
    const messages = await openSse(http, { ...exchange, headers }, attempt);
    if (!messages) return true;
    for await (const { id, data } of messages) {
      // Without ids, a reconnect would repeat the run from its start.
      if (!id) throw unexpectedReply(200, "an event without an id. Upgrade the coordinator");
      const event = http.parse<RunEvent>(data);
      const isTerminal = event.type === "RUN_FINISHED" || event.type === "RUN_ERROR";
      lastEventId = id;
      yield { id, event };
      if (isTerminal) return true;
    }
    return false;
  }, options);
}
