import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { asApiError } from "../../api/client.ts";
import { runHref } from "../../browser/route.ts";
import { Modal } from "../../ui/form.tsx";
import { Notice } from "../../ui/parts.tsx";
import type { DialogProps } from "./steering.ts";

interface Link {
  href: string;
  /** With `AUTH = "none"`, whoever can open the link can also do all that the app can. */
  isOpenToAll: boolean;
}

export function Share({ client, runId, onClose }: DialogProps): JSX.Element {
  const [link, setLink] = useState<Link>();
  const [error, setError] = useState<string>();
  const [copied, setCopied] = useState("");
  const input = useRef<HTMLInputElement>(null);

  function load(): void {
    setError(undefined);
    Promise.all([client.run(runId).viewerToken(), client.config()]).then(
      ([token, { auth }]) => {
        const { href } = new URL(runHref(runId, token), location.href);
        setLink({ href, isOpenToAll: auth === "none" });
      },
      (error) => setError(asApiError(error).message),
    );
  }
  useEffect(load, [client, runId]);

  async function copy(): Promise<void> {
    if (!link) return;
    try {
      // A page that is served over plain HTTP has no `navigator.clipboard`.
      await navigator.clipboard.writeText(link.href);
      setCopied("Copied.");
    } catch {
      input.current?.focus();
      input.current?.select();
      setCopied("The browser does not let this page copy. The link is selected: copy it yourself.");
    }
  }

  return (
    <Modal title="Share this run" onClose={onClose}>
      {(close) => (
        <div class="stack">
          <p class="muted">
            Anyone with this link can read this run until it is deleted: its record and metadata,
            its log, the messages sent to it, its calls with their arguments and results, and its
            artifacts. They see the opening prompt only if the run was created with{" "}
            <code>shareMessages</code>. {link?.isOpenToAll === false && "They can change nothing."}
          </p>
          {link?.isOpenToAll && (
            <Notice tone="warn">
              This coordinator has <code>AUTH = "none"</code>. Anyone who has its address can read
              and change every run, with or without this link.
            </Notice>
          )}
          <label class="field">
            {link?.isOpenToAll === false ? "Read-only link" : "Link"}
            <input
              ref={input}
              type="text"
              readOnly
              value={link?.href ?? ""}
              placeholder={error ? undefined : "Loading…"}
              onFocus={(event) => event.currentTarget.select()}
            />
          </label>
          {error && <Notice tone="bad">There is no link to copy yet. {error}</Notice>}
          <div class="buttons">
            <p role="status">{copied}</p>
            <button type="button" onClick={close}>
              Close
            </button>
            <button
              type="button"
              class="primary"
              aria-disabled={!link && !error}
              onClick={error ? load : copy}
            >
              {error ? "Try again" : "Copy link"}
            </button>
          </div>
        </div>
      )}
    </Modal>
  );
}
