// One run: its conversation, what it asks, and its result.
import { useEffect, useState } from "preact/hooks";
import { backend } from "./backend.ts";
import { Composer } from "./composer.tsx";
import { follow, type View } from "./follow.ts";

export function Chat({ runId }: { runId: string }) {
  const [view, setView] = useState<View>();
  const [error, setError] = useState("");
  const report = (error: Error) => setError(error.message);
  const act = (action: string, body = {}) => backend(`/${runId}/${action}`, body).catch(report);

  useEffect(() => {
    const leaving = new AbortController();
    follow(runId, setView, leaving.signal).catch(report);
    return () => leaving.abort();
  }, [runId]);

  return (
    <>
      <ol aria-label="Conversation">
        {[...(view?.bubbles ?? [])].map(([id, { kind, text, detail }]) => (
          <li key={id} class={kind}>
            {text}
            {detail && <small>{detail}</small>}
          </li>
        ))}
      </ol>
      {view?.approvals.map(({ callId, name, args }) => (
        <section key={callId} class="approval" aria-label="Approval">
          <p>
            The agent asks to use <b>{name}</b>: <code>{JSON.stringify(args)}</code>
          </p>
          <button type="button" onClick={() => act("approve", { callId })}>
            Approve
          </button>
          <button type="button" class="plain" onClick={() => act("deny", { callId })}>
            Deny
          </button>
        </section>
      ))}
      {error && <p role="alert">{error}</p>}
      {view && !view.ended && (
        <footer>
          <Composer
            label="Correction"
            example='Say "Howdy" instead'
            button="Send"
            onSend={(content) => backend(`/${runId}/say`, { content })}
          />
          <button type="button" class="plain" onClick={() => act("stop")}>
            Stop
          </button>
        </footer>
      )}
      {view?.ended && (
        <footer>
          <p role="status">
            Run {view.ended.status}. {view.ended.error?.message}
          </p>
          {view.diffUrl && <a href={view.diffUrl}>Download the diff</a>}
        </footer>
      )}
    </>
  );
}
