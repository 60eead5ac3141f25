import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Artifact } from "runwarden";
import { count } from "../../model/format.ts";
import { size } from "../../model/size.ts";
import { Icon } from "../../ui/icon.tsx";
import { Exact } from "../steer/exact.tsx";
import { Limited } from "./limited.tsx";

/** The list starts short, because the diff is below it. */
const FIRST = 5;

interface Props {
  runId: string;
  artifacts: Artifact[];
  viewerToken: string;
}

/** A name from macOS has its accents as separate characters, and a typed one does not. */
const comparable = (text: string): string => text.normalize().toLowerCase();

/** Puts `frame 2` before `frame 10`. */
const { compare } = new Intl.Collator("en", { numeric: true });

export function Downloads({ runId, artifacts, viewerToken }: Props): JSX.Element {
  const [typed, setTyped] = useState("");
  const wanted = comparable(typed.trim());
  const sorted = useMemo(() => artifacts.toSorted((a, b) => compare(a.name, b.name)), [artifacts]);
  const found = sorted.filter(({ name }) => comparable(name).includes(wanted));
  const bytes = found.reduce((sum, artifact) => sum + artifact.size, 0);

  // A link lets the browser stream the file to disk. It carries the viewer token, never the API key.
  const href = (name: string): string => {
    const path = ["runs", runId, "artifacts", ...name.split("/")].map(encodeURIComponent);
    return `${path.join("/")}?${new URLSearchParams({ token: viewerToken })}`;
  };

  return (
    <section aria-label="Downloads">
      <header>
        <h2>Downloads</h2>
        <p class="muted" aria-live="polite">
          {wanted && `${found.length.toLocaleString("en")} of `}
          {count(artifacts.length, "file")}, {size(bytes)}
        </p>
        {artifacts.length > FIRST && (
          <input
            type="search"
            aria-label="Find a file"
            placeholder="Find a file"
            value={typed}
            onInput={(event) => setTyped(event.currentTarget.value)}
          />
        )}
      </header>
      <Limited key={wanted} class="downloads" items={found} noun="file" first={FIRST} step={200}>
        {(artifact) => (
          <li key={artifact.name}>
            <a href={href(artifact.name)} download>
              <Icon name="download" />
              <code>
                <Exact text={artifact.name} />
              </code>
              <span class="amount">{size(artifact.size)}</span>
            </a>
          </li>
        )}
      </Limited>
    </section>
  );
}
