// The field in which a person writes to the agent. The conversation shows each message's receipt.
import type { JSX } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { RunRecord } from "runwarden";
import { runHref } from "../browser/route.ts";
import { keepsFocus } from "../ui/kept-focus.ts";
import { useDraft } from "./steer/draft.ts";
import type { SteeringProps } from "./steer/steering.ts";

function whyNoMessages({ phase, agent, retriedAs }: RunRecord): string | undefined {
  if (retriedAs) return "This run has ended, and its retry takes the messages.";
  if (phase === "ended") return "This run has ended, so it takes no more messages.";
  if (phase === "stopping") return "This run is stopping, so it takes no more messages.";
  if (agent.can && !agent.can.includes("message")) return "This run's agent cannot take messages.";
  return undefined;
}

function hintFor({ agent, waitingCalls }: RunRecord): string {
  if (!agent.can) return "The message waits until an agent has claimed the run.";
  if (!agent.can.includes("interrupt")) return "This agent cannot be interrupted.";
  const calls = waitingCalls > 0 ? ", and fails the waiting calls" : "";
  return `Interrupt first stops what the agent is doing${calls}.`;
}

export function Composer(props: SteeringProps): JSX.Element {
  const { run } = props.moment;
  const { text, isSending, report, write, send } = useDraft(props);
  const [wasEmpty, setWasEmpty] = useState(false);
  const field = useRef<HTMLTextAreaElement>(null);
  const hintId = useId();
  const obstacle = whyNoMessages(run);
  const canInterrupt = run.agent.can?.includes("interrupt");

  // The field grows with its text, up to the height that its style allows.
  useLayoutEffect(() => {
    if (!field.current) return;
    field.current.style.height = "0";
    field.current.style.height = `${field.current.scrollHeight + 2}px`;
  }, [text]);

  function submit(interrupt: boolean): void {
    field.current?.focus();
    setWasEmpty(!text.trim());
    if (text.trim() && !obstacle) send(interrupt);
  }

  function onKeyDown(event: KeyboardEvent): void {
    // Safari has ended a composition before it sends the Enter that confirms it, with this code.
    const isComposing = event.isComposing || event.keyCode === 229;
    if (event.key !== "Enter" || event.shiftKey || isComposing) return;
    // A phone's keyboard has no Shift+Enter, so its Enter has to make the new lines.
    if (matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    if (text.trim() && !event.repeat) submit(false);
  }

  const hint = wasEmpty && !text ? "Write what the agent should do first." : text && hintFor(run);
  return (
    <section class="composer" aria-label="Write to the agent" tabIndex={-1} ref={keepsFocus}>
      {/* What was typed stays when the run ends, so that it can be copied. */}
      {(!obstacle || text) && (
        <textarea
          ref={field}
          rows={1}
          aria-label="Message"
          aria-describedby={hintId}
          placeholder="Message"
          value={text}
          onInput={(event) => write(event.currentTarget.value)}
          onKeyDown={onKeyDown}
        />
      )}
      {!obstacle && canInterrupt && (
        <button type="button" aria-disabled={isSending} onClick={() => submit(true)}>
          Interrupt
        </button>
      )}
      {!obstacle && (
        <button
          type="button"
          class="primary"
          aria-disabled={isSending}
          onClick={() => submit(false)}
        >
          Send
        </button>
      )}
      <p id={hintId} data-tone={obstacle ? undefined : report?.tone}>
        {obstacle ?? report?.text ?? hint}
        {run.retriedAs && <a href={runHref(run.retriedAs)}>Open the retry</a>}
      </p>
    </section>
  );
}
