import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { count, shorten, visible } from "../../model/format.ts";
import { type Request, verbOf, waits } from "../../model/requests.ts";
import { Icon } from "../../ui/icon.tsx";
import { lookOf } from "./request.tsx";

interface Props {
  requests: Request[];
  shown: Request;
  onPick: (request: Request) => void;
}

/** Every request that the page knows of, for choosing which one is shown. */
export function Queue({ requests, shown, onPick }: Props): JSX.Element {
  const list = useRef<HTMLUListElement>(null);
  useEffect(() => {
    const current = list.current?.querySelector("[aria-current=true]");
    current?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [shown.key]);

  // The list is one stop for Tab, since it can have 64 buttons. The arrow keys move within it.
  function step(event: KeyboardEvent): void {
    const by = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 }[event.key];
    const index = requests.indexOf(shown) + (by ?? 0);
    if (!by || !requests[index]) return;
    event.preventDefault();
    onPick(requests[index]);
    list.current?.querySelectorAll("button")[index]?.focus();
  }

  return (
    <nav class="call-queue" aria-label="Calls">
      <p aria-live="polite">{count(requests.filter(waits).length, "call")} waiting</p>
      <ul ref={list}>
        {requests.map((request) => (
          <li key={request.key} data-tone={lookOf(request).tone}>
            <button
              type="button"
              aria-current={request === shown}
              tabIndex={request === shown ? 0 : -1}
              onClick={() => onPick(request)}
              onKeyDown={step}
            >
              <Icon name={lookOf(request).icon} />
              <code>{visible(shorten(request.call.name, 60))}</code>
              <small>{request.outcome && verbOf(request.call, request.outcome)}</small>
            </button>
          </li>
        ))}
      </ul>
    </nav>
  );
}
