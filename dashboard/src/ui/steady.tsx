// Keeps a click or a key press from acting on something that the person has not yet seen.
import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** Longer than a double click, and than it takes to notice a change and hold back a click. */
export const REACTION_TIME = 700;
const LOOK_INTERVAL = 100;
/** The two taps of a double tap can be this many pixels apart. */
const SAME_SPOT = 30;

let lastClick = { x: 0, y: 0, at: -Infinity, spent: false };
/** When the person last typed or moved the focus, which shows that they know where they are. */
let lastTypedAt = -Infinity;

/** Call this when a click has changed what is under the pointer. Its repeats then do nothing. */
export function ignoreRepeatsOfClick(): void {
  lastClick.spent = true;
}

function dropRepeat(event: MouseEvent): void {
  // A click that comes from the keyboard has no place.
  if (event.detail === 0) return;
  const { clientX: x, clientY: y, timeStamp: at } = event;
  const isNear = Math.hypot(x - lastClick.x, y - lastClick.y) < SAME_SPOT;
  const spent = lastClick.spent && isNear && at - lastClick.at < REACTION_TIME;
  if (event.type === "click") lastClick = { x, y, at, spent };
  if (!spent) return;
  event.preventDefault();
  event.stopPropagation();
}

function dropHeldEnter(event: KeyboardEvent): void {
  if (event.key !== "Enter" && event.key !== " ") lastTypedAt = event.timeStamp;
  const isNewLine = event.target instanceof HTMLTextAreaElement;
  if (event.key === "Enter" && event.repeat && !isNewLine) event.preventDefault();
}

addEventListener("mousedown", dropRepeat, true);
addEventListener("click", dropRepeat, true);
addEventListener("keydown", dropHeldEnter, true);
addEventListener("input", (event) => (lastTypedAt = event.timeStamp), true);

/** Follows one button, and knows whether it has been in sight and at rest for long enough. */
class Watch {
  readonly #button: HTMLElement;
  #place = "";
  #movedAt = 0;
  #appearedAt = performance.now();

  constructor(button: HTMLElement) {
    this.#button = button;
  }

  isAtRest(): boolean {
    const { x, y, width, height } = this.#button.getBoundingClientRect();
    const isOnTop = this.#button.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    const place = [Math.round(x), Math.round(y), isOnTop, document.hidden].join();
    if (place !== this.#place) this.#movedAt = performance.now();
    this.#place = place;
    return performance.now() - this.#movedAt >= REACTION_TIME;
  }

  /** The focus moves with a button, so for a key it only matters whether the button is new. */
  takesKey(): boolean {
    return lastTypedAt > this.#appearedAt || performance.now() - this.#appearedAt >= REACTION_TIME;
  }

  /** A refused press starts the pause again, so that drumming on one spot never gets through. */
  refuse(): void {
    this.#movedAt = performance.now();
    this.#appearedAt = this.#movedAt;
  }
}

interface Props {
  type?: "button" | "submit";
  class?: string;
  /** The button stays where it is and keeps the focus, but does nothing. */
  disabled?: boolean;
  onClick?: () => void;
  children: ComponentChildren;
}

/** A button that takes no click just after it has appeared, moved or been uncovered. */
export function SteadyButton({ type = "button", disabled, onClick, ...rest }: Props): JSX.Element {
  const button = useRef<HTMLButtonElement>(null);
  const watch = useRef<Watch>(null);
  const [atRest, setAtRest] = useState(false);

  useLayoutEffect(() => {
    if (!button.current) return;
    const started = new Watch(button.current);
    watch.current = started;
    const look = (): void => setAtRest(started.isAtRest());
    look();
    const timer = setInterval(look, LOOK_INTERVAL);
    return () => clearInterval(timer);
  }, []);

  function click(event: MouseEvent): void {
    const isMeant =
      event.detail === 0 ? watch.current?.takesKey() : atRest && watch.current?.isAtRest();
    if (isMeant && !disabled) {
      ignoreRepeatsOfClick();
      onClick?.();
      return;
    }
    event.preventDefault();
    watch.current?.refuse();
    setAtRest(false);
  }

  return (
    <button
      {...rest}
      ref={button}
      type={type}
      aria-disabled={disabled || !atRest}
      onClick={click}
    />
  );
}
