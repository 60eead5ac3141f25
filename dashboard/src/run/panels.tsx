import type { JSX } from "preact";
import { useId, useRef } from "preact/hooks";

export interface Panel {
  name: string;
  count?: number;
  content: JSX.Element;
}

interface Props {
  panels: Panel[];
  /** The name of the panel to show. If there is no such panel, the first is shown. */
  chosen: string;
  onChoose: (name: string) => void;
}

/**
 * Tabs and their panels. A panel is made when it is first shown. After that it keeps its size while
 * it is hidden, so the reader comes back to the same place.
 */
export function Panels({ panels, chosen, onChoose }: Props): JSX.Element {
  const id = useId();
  const index = Math.max(
    0,
    panels.findIndex(({ name }) => name === chosen),
  );
  const shown = panels[index];
  const opened = useRef(new Set<string | undefined>()).current.add(shown?.name);

  function move(event: KeyboardEvent): void {
    const steps = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 };
    const step = steps[event.key as keyof typeof steps];
    const next = step === undefined ? undefined : panels.at(step % panels.length);
    if (!next || event.altKey || event.metaKey) return;
    event.preventDefault();
    onChoose(next.name);
    document.getElementById(`${id}-tab-${next.name}`)?.focus();
  }

  return (
    <div class="card panels">
      <div role="tablist" aria-label="Views of the run" onKeyDown={move}>
        {panels.map((panel) => (
          <button
            key={panel.name}
            id={`${id}-tab-${panel.name}`}
            type="button"
            role="tab"
            aria-selected={panel === shown}
            aria-controls={`${id}-${panel.name}`}
            tabIndex={panel === shown ? 0 : -1}
            onClick={() => onChoose(panel.name)}
          >
            {panel.name} {panel.count ? <small>{panel.count.toLocaleString("en")}</small> : null}
          </button>
        ))}
      </div>
      {panels.map((panel) => (
        <div
          key={panel.name}
          id={`${id}-${panel.name}`}
          role="tabpanel"
          data-panel={panel.name}
          aria-labelledby={`${id}-tab-${panel.name}`}
          inert={panel !== shown}
        >
          {opened.has(panel.name) && panel.content}
        </div>
      ))}
    </div>
  );
}
