import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { RunwardenError } from "runwarden";
import { asApiError, Client } from "./api/client.ts";
import { remember } from "./browser/storage.ts";
import { Form } from "./ui/form.tsx";
import { useTitle } from "./ui/hooks.ts";
import { Notice } from "./ui/parts.tsx";

interface Props {
  /** Whether the key in use has just been refused. */
  refused: boolean;
  onSignedIn: (key: string) => void;
}

export function SignIn({ refused, onSignedIn }: Props): JSX.Element | null {
  const [withoutKey, setWithoutKey] = useState<RunwardenError>();
  const input = useRef<HTMLInputElement>(null);
  useTitle("Sign in");

  // Try once without a key. A coordinator with AUTH = "none" accepts that, and one that lacks its
  // API_KEY answers with an error that says how to set it.
  useEffect(() => {
    new Client("app", "").config().then(
      () => onSignedIn(""),
      (error) => setWithoutKey(asApiError(error)),
    );
  }, [onSignedIn]);
  useEffect(() => input.current?.focus(), [withoutKey]);

  async function signIn(data: FormData): Promise<void> {
    const key = String(data.get("key")).trim();
    await new Client("app", key).config().catch((error) => {
      throw asApiError(error).status === 401
        ? new RunwardenError(401, { code: "unauthorized", error: "That is not the API key." })
        : error;
    });
    remember("key", key, data.has("stay"));
    onSignedIn(key);
  }

  if (!withoutKey) return null;
  return (
    <section class="card sign-in">
      <h1>Sign in</h1>
      <p class="muted">
        Use this coordinator's <code>API_KEY</code> secret. It is sent nowhere else.
      </p>
      {refused && <Notice tone="warn">The key is no longer accepted. Sign in again.</Notice>}
      {withoutKey.status !== 401 && <Notice tone="bad">{withoutKey.message}</Notice>}
      <Form action="Sign in" onSubmit={signIn}>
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
