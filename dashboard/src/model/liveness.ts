import type { Call, RunRecord, RunVerdict } from "runwarden";

/** A run at one moment. */
export interface Moment {
  run: RunRecord;
  verdict: RunVerdict;
  unanswered: Call[];
  /** The coordinator's time in its latest news. The browser's own clock may be wrong. */
  now: number;
}

export type Tone = "good" | "calm" | "ask" | "warn" | "bad" | "idle";
