import { useState } from "preact/hooks";

interface Props {
  label: string;
  example: string;
  button: string;
  onSend: (text: string) => Promise<unknown>;
}

/** A text box that keeps its text, and says why, if sending fails. */
export function Composer({ label, example, button, onSend }: Props) {
  const [text, setText] = useState("");
  const [error, setError] = useState("");
  const [isSending, setSending] = useState(false);

  async function submit(event: Event) {
    event.preventDefault();
    setSending(true);
    setError("");
    await onSend(text).then(
      () => setText(""),
      (error) => setError(error.message),
    );
    setSending(false);
  }

  return (
    <form onSubmit={submit}>
      <input
        required
        aria-label={label}
        placeholder={example}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <button type="submit" disabled={isSending}>
        {button}
      </button>
      {error && <p role="alert">{error}</p>}
    </form>
  );
}
