import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { RunwardenError } from "runwarden";
import { asApiError, Client } from "./api/client.ts";
import { enterWithoutKey, type Session, signIn } from "./browser/session.ts";
import { Form } from "./ui/form.tsx";
import { usePoll, useTitle } from "./ui/hooks.ts";
import { Loading, Notice } from "./ui/parts.tsx";

// A coordinator with AUTH = "none" accepts a request without a key, and one that lacks its API_KEY
// answers with an error that says how to set it.
const tryWithoutKey = (signal: AbortSignal) => new Client("app", "").config({ signal });
const interval = (): number => 3000;

async function submit(data: FormData): Promise<void> {
  const key = String(data.get("key")).trim();
  await new Client("app", key).config().catch((error) => {
    throw asApiError(error).status === 401
      ? new RunwardenError(401, { code: "unauthorized", error: "That is not the API key." })
      : error;
  });
  signIn(key, data.has("stay") ? "device" : "tab");
}

export function SignIn({ endedBy }: Pick<Session, "endedBy">): JSX.Element {
  const { value: isOpen, error, silentFor } = usePoll(tryWithoutKey, interval);
  const asksForKey = Boolean(silentFor || endedBy);
  const input = useRef<HTMLInputElement>(null);
  useTitle("Sign in");
  useEffect(() => isOpen && enterWithoutKey(), [isOpen]);
  useLayoutEffect(() => input.current?.focus(), [asksForKey]);

  if (!asksForKey) return <Loading />;
  return (
    <section class="card sign-in">
      <h1>Sign in</h1>
      <p class="muted">
        Use this coordinator's <code>API_KEY</code> secret. It is sent nowhere else.
      </p>
      {endedBy === "refusal" && (
        <Notice tone="warn">The key is no longer accepted. Sign in again.</Notice>
      )}
      {endedBy === "another tab" && <Notice tone="idle">You signed out in another tab.</Notice>}
      {silentFor && error?.status !== 401 && (
        <Notice tone="bad">{error?.message ?? "The coordinator is slow to answer."}</Notice>
      )}
      <Form action="Sign in" onSubmit={submit}>
        <label class="field">
          API key
          <input ref={input} name="key" type="password" autocomplete="current-password" required />
        </label>
        <label class="check">
          <input name="stay" type="checkbox" /> Stay signed in on this device
        </label>
      </Form>
    </section>
  );
}
