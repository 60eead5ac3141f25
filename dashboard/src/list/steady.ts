// Keeps a click from opening a run that has just slid under the pointer.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Summary } from "runwarden";
import { REACTION_TIME } from "../ui/steady.tsx";

/** A mouse that has not moved for this long has been left there, and holds nothing. */
const ABANDONED_AFTER = 30_000;

export function useIsPointingAtRows(): boolean {
  const [pointing, setPointing] = useState(false);
  useEffect(() => {
    const stop = new AbortController();
    let timer: number | undefined;
    const release = (): void => setPointing(false);
    const moved = ({ pointerType, target }: PointerEvent): void => {
      setPointing(pointerType !== "touch" && (target as Element).closest(".runs") !== null);
      clearTimeout(timer);
      timer = setTimeout(release, ABANDONED_AFTER);
    };
    const { documentElement: page } = document;
    page.addEventListener("pointerover", moved, stop);
    page.addEventListener("pointermove", moved, stop);
    page.addEventListener("pointerleave", release, stop);
    document.addEventListener("visibilitychange", release, stop);
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, []);
  return pointing;
}

export interface HeldRows {
  runs: Summary[];
  /** Whether rows are waiting to come, go or move. */
  isBehind: boolean;
}

/** While `hold` is set, the same runs stay in the same order, and only their contents change. */
export function useHeldRows(latest: Summary[] | undefined, hold: boolean): HeldRows {
  const shown = useRef<Summary[]>(undefined);
  const byId = new Map(latest?.map((run) => [run.runId, run]));
  shown.current =
    hold && latest && shown.current
      ? shown.current.map((run) => byId.get(run.runId) ?? run)
      : latest;
  const runs = shown.current ?? [];
  return { runs, isBehind: runs.map(({ runId }) => runId).join() !== [...byId.keys()].join() };
}

/** A finger holds nothing, so a click on a row that has just taken another's place is ignored. */
export function useClickGuard(): void {
  const before = useRef<{ runId?: string; top: number }[]>([]);
  const movedAt = useRef(new WeakMap<Element, number>());

  useLayoutEffect(() => {
    const rows = [...document.querySelectorAll<HTMLElement>("[data-run]")].map((row) => {
      const { top, height } = row.getBoundingClientRect();
      return { row, runId: row.dataset.run, top: top + scrollY, height };
    });
    for (const { row, runId, top, height } of rows) {
      const overlapping = before.current.filter((old) => Math.abs(old.top - top) < height - 2);
      if (overlapping.some((old) => old.runId !== runId)) {
        movedAt.current.set(row, performance.now());
      }
    }
    before.current = rows;
  });

  useEffect(() => {
    const guard = (event: MouseEvent): void => {
      const row = (event.target as Element).closest("[data-run]");
      const age = performance.now() - ((row && movedAt.current.get(row)) ?? -Infinity);
      // The Enter key makes a click with no `detail`, and follows the focus wherever its row went.
      if (event.detail > 0 && age < REACTION_TIME) event.preventDefault();
    };
    addEventListener("click", guard);
    return () => removeEventListener("click", guard);
  }, []);
}
