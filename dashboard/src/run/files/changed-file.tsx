import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { count } from "../../model/format.ts";
import type { DiffLine, FileChange } from "../../model/patch.ts";
import { Icon } from "../../ui/icon.tsx";
import { Exact } from "../steer/exact.tsx";
import { Limited } from "./limited.tsx";
import { LineText } from "./line-text.tsx";

export const LINES_AT_ONCE = 500;
const LONGEST_LINE = 2000;

const MODES = new Map([
  ["100755", "executable"],
  ["120000", "link"],
  ["160000", "submodule"],
]);

const LACKS = {
  cut: "This change is too large to show whole. The rest is in the download, and is not counted.",
  malformed: "The rest of this change is not in git's format. It is in the download.",
};

export function Counts({ added, removed }: { added: number; removed: number }): JSX.Element {
  return (
    <span class="counts" role="img" aria-label={`${added} added, ${removed} removed`}>
      <span data-tone={added ? "good" : "idle"}>+{added.toLocaleString("en")}</span>{" "}
      <span data-tone={removed ? "bad" : "idle"}>−{removed.toLocaleString("en")}</span>
    </span>
  );
}

function tags({ kind, binary, oldMode, newMode, lacks }: FileChange): string[] {
  const mode =
    oldMode && newMode ? `mode ${oldMode} → ${newMode}` : MODES.get(oldMode ?? newMode ?? "");
  const all = [kind !== "changed" && kind, binary && "binary", mode, lacks && "incomplete"];
  return all.filter((tag) => typeof tag === "string");
}

export function ChangedFile(props: { file: FileChange; unfolded: boolean }): JSX.Element {
  const { file } = props;
  const [unfolded, setUnfolded] = useState(props.unfolded);
  const title = (
    <>
      <span class="title">
        <code>
          {file.from !== undefined && (
            <span class="muted">
              <Exact text={file.from.slice(0, LONGEST_LINE)} /> →{" "}
            </span>
          )}
          <Exact text={file.path.slice(0, LONGEST_LINE)} />
        </code>
        {tags(file).map((tag) => (
          <span key={tag} class="tag">
            {tag}
          </span>
        ))}
      </span>
      {file.lines.length > 0 && <Counts {...file} />}
    </>
  );
  if (file.lines.length === 0 && !file.lacks) {
    return (
      <li>
        <h3>
          <span>
            <Icon name="dot" />
            {title}
          </span>
        </h3>
      </li>
    );
  }

  const toggle = (event: { currentTarget: HTMLElement }): void => {
    // The title sticks to the top of a long file, and would scroll away with the lines that go.
    const item = event.currentTarget.closest("li");
    if (unfolded) requestAnimationFrame(() => item?.scrollIntoView({ block: "nearest" }));
    setUnfolded(!unfolded);
  };
  return (
    <li>
      <h3>
        <button type="button" aria-expanded={unfolded} onClick={toggle}>
          <Icon name="back" />
          {title}
        </button>
      </h3>
      {unfolded && (
        <Limited class="diff" items={file.lines} noun="line" step={LINES_AT_ONCE}>
          {(line, index) => <Line key={index} {...line} />}
        </Limited>
      )}
      {unfolded && file.lacks && <p class="left-out">{LACKS[file.lacks]}</p>}
    </li>
  );
}

function Line({ kind, text, oldNumber, newNumber }: DiffLine): JSX.Element {
  const Text = kind === "added" ? "ins" : kind === "removed" ? "del" : "span";
  const rest = text.length - LONGEST_LINE;
  // The style sheet draws the numbers and the sign, so that copied lines are only the code.
  return (
    <li data-kind={kind} data-old={oldNumber} data-new={newNumber}>
      <Text>
        <LineText text={text.slice(0, LONGEST_LINE)} />
        {rest > 0 && <small>… {count(rest, "more character")} in the download</small>}
      </Text>
    </li>
  );
}
