import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { asApiError } from "../api/client.ts";
import { Notice } from "./parts.tsx";

interface FormProps {
  /** The label of the submit button. */
  action: string;
  danger?: boolean;
  /** If this throws, the form shows the error and keeps what was typed. */
  onSubmit: (data: FormData) => Promise<unknown>;
  /** A second button. */
  other?: JSX.Element;
  children?: ComponentChildren;
}

export function Form({ action, danger, onSubmit, other, children }: FormProps): JSX.Element {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<string>();

  async function submit(event: SubmitEvent): Promise<void> {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    setError(undefined);
    const data = new FormData(event.target as HTMLFormElement);
    await onSubmit(data).catch((error) => setError(asApiError(error).message));
    setBusy(false);
  }

  return (
    <form onSubmit={submit}>
      {children}
      {error && <Notice tone="bad">{error}</Notice>}
      <div class="buttons">
        {other}
        <button type="submit" class={danger ? "danger" : "primary"} aria-disabled={busy}>
          {action}
        </button>
      </div>
    </form>
  );
}

interface DialogProps extends Omit<FormProps, "other"> {
  title: string;
  onClose: () => void;
}

/** A modal form, which closes once it has been submitted with success. */
export function Dialog({ title, onClose, onSubmit, ...form }: DialogProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const close = (): void => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const back = (
    <button type="button" onClick={close}>
      Close
    </button>
  );
  return (
    <dialog ref={dialog} class="card" aria-labelledby={titleId} onClose={onClose}>
      <h2 id={titleId}>{title}</h2>
      <Form {...form} other={back} onSubmit={(data) => onSubmit(data).then(close)} />
    </dialog>
  );
}
