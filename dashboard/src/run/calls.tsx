import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Answer, Call } from "runwarden";
import { plain } from "../api/json.ts";
import { span, visible } from "../model/format.ts";
import { doing } from "../model/liveness.ts";
import { Dialog, Form } from "../ui/form.tsx";
import { Icon } from "../ui/icon.tsx";
import { Reason, type Steering } from "./actions.tsx";

interface Props {
  call: Call;
  now: number;
  steering?: Steering;
}

/** Arguments are shown whole: nobody should approve what they cannot see. */
export function WaitingCall({ call, now, steering }: Props): JSX.Element {
  const args = useMemo(() => visible(plain(call.args, 2)), [call.args]);
  return (
    <section class="card request" data-tone="ask" aria-label={`Call of ${call.name}`}>
      <h2>
        <Icon name="person" />
        <code>{call.name}</code>
        <span>
          {doing(call)} for {span(now - call.createdAt)}
        </span>
      </h2>
      <pre>{args}</pre>
      {steering && call.state === "approval" && <Decision call={call} steering={steering} />}
    </section>
  );
}

function Decision({ call, steering }: { call: Call; steering: Steering }): JSX.Element {
  const [denying, setDenying] = useState(false);
  const answer = (body: Answer): Promise<unknown> =>
    steering.client.run(steering.runId).answer(call.callId, body).finally(steering.onChange);
  const deny = (data: FormData): Promise<unknown> =>
    answer({ approve: false, reason: String(data.get("reason")).trim() || undefined });
  const other = (
    <button type="button" onClick={() => setDenying(true)}>
      Deny
    </button>
  );
  return (
    <>
      <Form action="Approve" other={other} onSubmit={() => answer({ approve: true })} />
      {denying && (
        <Dialog
          title={`Deny ${call.name}?`}
          action="Deny"
          danger
          onSubmit={deny}
          onClose={() => setDenying(false)}
        >
          <Reason />
        </Dialog>
      )}
    </>
  );
}
