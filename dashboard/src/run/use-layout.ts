import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { recall, remember } from "../browser/storage.ts";

/** Whether the timeline and the details are tabs. The style sheets use the same width. */
export function useIsNarrow(): boolean {
  return useMedia("(width < 900px)");
}

/**
 * Whether the timeline is unfolded, and a way to change that. In a short window it makes room for
 * a waiting call, without changing what is remembered.
 */
export function useTimelineFold(hasWaitingCall: boolean): [isOpen: boolean, toggle: () => void] {
  const [isWanted, setWanted] = useState(() => recall("device", "timeline") !== "folded");
  const [isInsisted, setInsisted] = useState(false);
  const isCrowded = useMedia("(height < 880px)") && hasWaitingCall;
  useLayoutEffect(() => setInsisted(false), [isCrowded]);

  const isOpen = isWanted && (!isCrowded || isInsisted);
  function toggle(): void {
    setWanted(!isOpen);
    setInsisted(!isOpen);
    remember("device", "timeline", isOpen ? "folded" : undefined);
  }
  return [isOpen, toggle];
}

function useMedia(query: string): boolean {
  const media = useMemo(() => matchMedia(query), [query]);
  const [matches, setMatches] = useState(media.matches);
  useEffect(() => {
    const update = (): void => setMatches(media.matches);
    media.addEventListener("change", update);
    update();
    return () => media.removeEventListener("change", update);
  }, [media]);
  return matches;
}
