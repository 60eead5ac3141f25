import type { JSX } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Artifact } from "runwarden";
import { asApiError, type Client } from "../../api/client.ts";
import { count } from "../../model/format.ts";
import { type FileChange, type PatchPart, readPatchPart } from "../../model/patch.ts";
import { size } from "../../model/size.ts";
import { Loading, Notice } from "../../ui/parts.tsx";
import { ChangedFile, Counts, LINES_AT_ONCE } from "./changed-file.tsx";
import { Limited } from "./limited.tsx";

/** The page holds one part of a patch at a time. */
const PART_BYTES = 4 * 2 ** 20;
/** Files start unfolded until they have this many lines together. */
const UNFOLDED_LINES = 1500;

interface Props {
  client: Client;
  runId: string;
  patch: Artifact;
}

async function readPart(props: Props, offset: number, signal: AbortSignal): Promise<PatchPart> {
  const { client, runId, patch } = props;
  if (patch.size === 0) return { files: [], skipped: 0 };
  const range = `bytes=${offset}-${offset + PART_BYTES - 1}`;
  const reply = await client.run(runId).download(patch.name, { range, signal });
  return readPatchPart(new Uint8Array(await reply.arrayBuffer()), offset, patch.size);
}

/** Shows a git patch. Give it a new key when the patch is replaced. */
export function Changes(props: Props): JSX.Element {
  const total = props.patch.size;
  // Where each part starts, up to the one on show. A new array has that part read again.
  const [offsets, setOffsets] = useState([0]);
  const [read, setRead] = useState<{ offsets: number[]; part?: PatchPart; error?: string }>();
  const [folded, setFolded] = useState(false);
  const heading = useRef<HTMLHeadingElement>(null);
  const offset = offsets.at(-1) ?? 0;
  const { part, error } = read?.offsets === offsets ? read : {};

  useEffect(() => {
    const stop = new AbortController();
    readPart(props, offset, stop.signal).then(
      (part) => stop.signal.aborted || setRead({ offsets, part }),
      (error) => stop.signal.aborted || setRead({ offsets, error: asApiError(error).message }),
    );
    return () => stop.abort();
  }, [props.client, offsets]);

  const goButton = (label: string, to: number[]): JSX.Element => {
    const go = (): void => {
      heading.current?.focus();
      setOffsets(to);
    };
    return (
      <button type="button" onClick={go}>
        {label}
      </button>
    );
  };

  // The page is drawn again every second, and these can be thousands of elements.
  const list = useMemo(
    () => part && <FileList key={folded} files={part.files} folded={folded} />,
    [part, folded],
  );
  const files = part?.files ?? [];
  const sum = (side: "added" | "removed"): number => files.reduce((n, file) => n + file[side], 0);
  const isPartial = total > PART_BYTES;
  return (
    <section aria-label="Changes">
      <header>
        <h2 ref={heading} tabIndex={-1}>
          Changes
        </h2>
        {files.length > 0 && (
          <>
            <p class="muted">
              {count(files.length, "file")}
              {isPartial && " in this part"}
            </p>
            <Counts added={sum("added")} removed={sum("removed")} />
            <button type="button" class="ghost" onClick={() => setFolded(!folded)}>
              {folded ? "Unfold" : "Fold all"}
            </button>
          </>
        )}
      </header>
      {isPartial && part && (
        <p class="left-out">
          <span>
            This is the part from {size(offset)} to {size(part.next ?? total)} of a patch of{" "}
            {size(total)}. Download it to get all of it.
          </span>
          {offset > 0 && goButton("Previous part", offsets.slice(0, -1))}
          {part.next !== undefined && goButton("Next part", [...offsets, part.next])}
        </p>
      )}
      {error && (
        <Notice tone="bad">
          The patch cannot be read. {error} {goButton("Try again", [...offsets])}
        </Notice>
      )}
      {!part && !error && <Loading />}
      {total === 0 && <p class="left-out">The agent changed nothing.</p>}
      {/* A later part starts with the newline that ends the file before it. */}
      {part && part.skipped > (offset > 0 ? 1 : 0) && (
        <p class="left-out">
          {size(part.skipped)} of this {isPartial ? "part" : "file"} cannot be shown:{" "}
          {offset > 0 ? "it belongs to a file that began earlier." : "it is not a git patch."}
        </p>
      )}
      {list}
    </section>
  );
}

function FileList({ files, folded }: { files: FileChange[]; folded: boolean }): JSX.Element {
  let lines = 0;
  const items = files.map((file) => {
    // The lines of a deleted file are seldom read, and would push the others off the page.
    const mayUnfold = !folded && file.kind !== "deleted";
    if (mayUnfold) lines += Math.min(file.lines.length, LINES_AT_ONCE);
    return { file, unfolded: mayUnfold && lines <= UNFOLDED_LINES };
  });
  return (
    <Limited class="changed-files" items={items} noun="changed file" step={100}>
      {(item, index) => <ChangedFile key={index} {...item} />}
    </Limited>
  );
}
