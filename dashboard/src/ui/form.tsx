import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { asApiError } from "../api/client.ts";
import { Notice } from "./parts.tsx";
import { ignoreRepeatsOfClick, SteadyButton } from "./steady.tsx";

type Submit<T> = (data: FormData) => Promise<T>;

/** Lets a form have one submission under way. If `onSubmit` throws, the form keeps what was typed. */
function useSubmit(onSubmit: Submit<unknown>) {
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
  return { busy, submit, failure: error && <Notice tone="bad">{error}</Notice> };
}

interface FormProps {
  /** The label of the submit button. */
  action: string;
  onSubmit: Submit<unknown>;
  children?: ComponentChildren;
}

export function Form({ action, onSubmit, children }: FormProps): JSX.Element {
  const { busy, submit, failure } = useSubmit(onSubmit);
  return (
    <form onSubmit={submit}>
      {children}
      {failure}
      <div class="buttons">
        <button type="submit" class="primary" aria-disabled={busy}>
          {action}
        </button>
      </div>
    </form>
  );
}

interface ModalProps {
  title: ComponentChildren;
  wide?: boolean;
  onClose: () => void;
  children: (close: () => void) => ComponentChildren;
}

/** The second half of a double click acts neither on a new dialog nor on what was under one. */
export function Modal({ title, wide, onClose, children }: ModalProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    ignoreRepeatsOfClick();
    dialog.current?.showModal();
  }, []);
  const close = (): void => {
    ignoreRepeatsOfClick();
    dialog.current?.close();
  };
  return (
    <dialog
      ref={dialog}
      class={wide ? "card wide" : "card"}
      aria-labelledby={titleId}
      onClose={onClose}
    >
      <h2 id={titleId}>{title}</h2>
      {children(close)}
    </dialog>
  );
}

interface DialogProps extends Omit<ModalProps, "children"> {
  /** The label of the submit button. */
  action: string;
  danger?: boolean;
  /** The dialog closes if this gives `true`. */
  onSubmit: Submit<boolean>;
  /** How the last submission went, or is going. */
  report?: { tone: "good" | "warn" | "bad"; text: string };
  /** Why the action no longer applies. The dialog stays, so that nothing else takes its place. */
  obstacle?: ComponentChildren;
  children?: ComponentChildren;
}

/** A modal form. */
export function Dialog({ title, wide, onClose, ...form }: DialogProps): JSX.Element {
  return (
    <Modal title={title} wide={wide} onClose={onClose}>
      {(close) => <DialogForm {...form} close={close} />}
    </Modal>
  );
}

function DialogForm(
  props: Omit<DialogProps, "title" | "onClose"> & { close: () => void },
): JSX.Element {
  const { action, danger, onSubmit, report, obstacle, children, close } = props;
  const { busy, submit, failure } = useSubmit(async (data) => (await onSubmit(data)) && close());
  // While a request is under way, the obstacle may be the effect of that very request.
  const isBlocked = Boolean(obstacle) && !busy;
  return (
    <form onSubmit={submit} aria-busy={busy}>
      {children}
      <footer class="stack">
        {failure}
        {report && <Notice tone={report.tone}>{report.text}</Notice>}
        {isBlocked && <Notice tone="warn">{obstacle}</Notice>}
        <div class="buttons">
          <button type="button" onClick={close}>
            Close
          </button>
          <SteadyButton
            type="submit"
            class={danger ? "danger" : "primary"}
            disabled={busy || isBlocked}
          >
            {action}
          </SteadyButton>
        </div>
      </footer>
    </form>
  );
}
