// A message from its first letter until the coordinator has it.
import { useEffect, useState } from "preact/hooks";
import { asApiError, type Client } from "../../api/client.ts";
import { SECOND } from "../../model/format.ts";
import type { Report } from "../../ui/results.tsx";
import { bad, good, perform, refusal, type SteeringProps } from "./steering.ts";

interface Draft {
  text: string;
  isSending: boolean;
  /** Any trouble with the last attempt. */
  report?: Report;
  /** The last attempt that failed. The same message is sent again under the same key. */
  attempt?: { content: string; interrupt: boolean; key: string };
  redraw?: () => void;
}

/** A message is not repeated for longer, since a late interrupt would stop some other command. */
const REPEATED_FOR = 15 * SECOND;

/** Drafts outlive their page, so that a send which fails after the reader has left loses nothing. */
const drafts = new WeakMap<Client, Map<string, Draft>>();

function draftOf(client: Client, runId: string): Draft {
  const ofClient = drafts.get(client) ?? new Map<string, Draft>();
  const draft = ofClient.get(runId) ?? { text: "", isSending: false };
  drafts.set(client, ofClient.set(runId, draft));
  return draft;
}

export function useDraft(props: SteeringProps): Draft & {
  write: (text: string) => void;
  send: (interrupt: boolean) => void;
} {
  const draft = draftOf(props.client, props.runId);
  const [, setDrawn] = useState(0);
  draft.redraw = () => setDrawn((drawn) => drawn + 1);
  useEffect(() => () => change(draft, { redraw: undefined }), [draft]);
  return {
    ...draft,
    write: (text) => change(draft, { text, report: draft.isSending ? draft.report : undefined }),
    send: (interrupt) => void send(props, draft, interrupt),
  };
}

function change(draft: Draft, changes: Partial<Draft>): void {
  Object.assign(draft, changes).redraw?.();
}

async function send(props: SteeringProps, draft: Draft, interrupt: boolean): Promise<void> {
  if (draft.isSending) return;
  const content = draft.text;
  const earlier = draft.attempt;
  const isRepeat = earlier?.content === content && earlier.interrupt === interrupt;
  // `crypto.randomUUID` is missing on a page that is served over plain HTTP.
  const key = isRepeat ? earlier.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  const name = interrupt ? "The interrupt" : "The message";

  const signal = AbortSignal.timeout(REPEATED_FOR);

  async function post(): Promise<Report> {
    const routes = props.client.run(props.runId);
    const { state } = await routes.send({ content, interrupt }, { idempotencyKey: key, signal });
    return state === "undelivered"
      ? bad(`${name} was stored, but the agent never took it.`)
      : good(`${name} was sent.`);
  }

  // The key makes a repeat harmless, and its reply says what became of the first request.
  const findOut = (): Promise<Report> =>
    post().catch((cause) => {
      const error = asApiError(cause);
      if (error.status === 409) return refusal(name, error);
      if (!signal.aborted) throw error;
      return bad(`${name} may or may not have arrived. Send it again: it will not arrive twice.`);
    });

  change(draft, { isSending: true, report: undefined, attempt: { content, interrupt, key } });
  const action = { id: "message", name, send: post, findOut, isEvident: true };
  const isSent = await perform(props, props.moment.run, action, (report) => {
    change(draft, { report: report.tone === "good" ? undefined : report });
  });
  // Anything that was typed meanwhile stays.
  const rest = draft.text.startsWith(content) ? draft.text.slice(content.length) : draft.text;
  change(draft, { isSending: false, ...(isSent && { text: rest, attempt: undefined }) });
}
