import type { JSX, RefObject } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { argumentLines, inParts, type Line } from "../../model/arguments.ts";
import { count } from "../../model/format.ts";
import { Modal } from "../../ui/form.tsx";
import { Exact } from "./exact.tsx";

export function useParts(source: string): Line[][] {
  return useMemo(() => inParts(argumentLines(source)), [source]);
}

export const linesIn = (parts: Line[][]): number =>
  parts.reduce((sum, part) => sum + part.length, 0);

/** How many lines on the screen are scrolled out of this element, above and below. */
export function useLinesOutOfSight(
  scroller: RefObject<HTMLElement | null>,
  content: unknown,
): number {
  const [lines, setLines] = useState(0);
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element) return;
    const measure = (): void => {
      const lineHeight = Number.parseFloat(getComputedStyle(element).lineHeight);
      setLines(Math.ceil((element.scrollHeight - element.clientHeight - 1) / lineHeight));
    };
    const observer = new ResizeObserver(measure);
    for (const part of [element, ...element.children]) observer.observe(part);
    measure();
    return () => observer.disconnect();
  }, [content]);
  return Math.max(lines, 0);
}

export function Lines({ lines = [] }: { lines?: Line[] }): JSX.Element {
  // The page redraws every second, and these lines do not change.
  return useMemo(
    () => (
      <div class="argument-lines">
        {lines.length === 0 && <span class="muted">No arguments</span>}
        {lines.map((line, index) => (
          <Row key={index} line={line} />
        ))}
      </div>
    ),
    [lines],
  );
}

function Row({ line }: { line: Line }): JSX.Element {
  const { depth, key, isRepeatedKey, kind, text, number } = line;
  const quote = kind === "string" && '"';
  return (
    <div data-kind={kind} data-number={number} style={{ "--depth": depth }}>
      {key !== undefined && (
        <span class="key">{/^[\w$.-]+$/.test(key) ? key : <Exact text={`"${key}"`} />}: </span>
      )}
      {isRepeatedKey && <span class="repeated-key">repeated key</span>}
      {quote}
      <span class="value">
        <Exact text={text} />
      </span>
      {quote}
    </div>
  );
}

interface AllProps {
  name: string;
  parts: Line[][];
  onClose: () => void;
}

export function AllArguments({ name, parts, onClose }: AllProps): JSX.Element {
  const [part, setPart] = useState(0);
  const scroller = useRef<HTMLElement>(null);
  const outOfSight = useLinesOutOfSight(scroller, part);
  const turn = (label: string, to: number): JSX.Element => (
    <button type="button" aria-disabled={!parts[to]} onClick={() => parts[to] && setPart(to)}>
      {label}
    </button>
  );
  return (
    <Modal title={`Arguments of ${name}`} wide onClose={onClose}>
      {(close) => (
        <div class="stack">
          {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
          <section key={part} ref={scroller} class="arguments" aria-label="Arguments" tabIndex={0}>
            <Lines lines={parts[part]} />
          </section>
          <div class="buttons">
            <p role="status">
              {parts.length > 1 && `Part ${part + 1} of ${parts.length}. `}
              {outOfSight > 0 && `Scroll for ${count(outOfSight, "more line")}.`}
            </p>
            {parts.length > 1 && turn("Previous part", part - 1)}
            {parts.length > 1 && turn("Next part", part + 1)}
            <button type="button" onClick={close}>
              Close
            </button>
          </div>
        </div>
      )}
    </Modal>
  );
}
