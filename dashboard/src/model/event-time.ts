// Works out when events happened. An entry's `at` is when it was stored, and after an outage a whole
// backlog is stored at once. An event's `timestamp` has the right spacing, but the sandbox's clock
// may be wrong by any amount.
import type { Entry } from "runwarden";
import { SECOND } from "./format.ts";

/** Differences below this come from batching and the network. */
const JITTER = 2 * SECOND;
/** A backlog drains quickly, so a delay that stays the same for this long is the clock's error. */
const LASTING = 30 * SECOND;
/** A number outside this range is not a time in milliseconds. It may be seconds or microseconds. */
const PLAUSIBLE = { from: 1e11, to: 1e14 };

interface Sample {
  index: number;
  at: number;
  timestamp: number;
}

/** Gives a run's entries, in order, the times at which they happened on the coordinator's clock. */
export class EventTimes {
  /** What to add to a timestamp. The event that arrived soonest gives the best estimate. */
  #offset = Infinity;
  #lastTimestamp = -Infinity;
  #firstAt?: number;
  /** The first of the latest events that all arrived late by the same amount. */
  #firstDelayed?: Sample;

  /**
   * Gives a time for each entry, never later than its `at`. Pass all that have arrived together,
   * since a later one can show that an earlier one was delayed. The times are not always ascending:
   * the coordinator may have written events of its own while the agent's were held up.
   */
  of(entries: Entry[]): number[] {
    this.#firstAt ??= entries[0]?.at;
    const times = entries.map(({ at }) => at);
    for (const samples of byClockSetting(samplesOf(entries))) this.#place(samples, times);

    // An event of the agent's with no timestamp happened no later than the one that follows it.
    let next = Infinity;
    for (let index = entries.length - 1; index >= 0; index--) {
      const entry = entries[index] as Entry;
      if (timestampOf(entry) !== undefined) next = times[index] as number;
      else if (!isFromCoordinator(entry)) times[index] = Math.min(entry.at, next);
    }
    return times;
  }

  #place(samples: Sample[], times: number[]): void {
    const first = samples[0] as Sample;
    if (first.timestamp < this.#lastTimestamp - JITTER) this.#offset = Infinity;
    // A backlog says little about the clock, so the clock is believed if it could be right.
    const couldBeRight = first.timestamp >= (this.#firstAt ?? 0);
    if (this.#offset === Infinity && couldBeRight && isBacklog(samples)) this.#offset = 0;
    for (const sample of samples) this.#offset = Math.min(this.#offset, delayOf(sample));

    for (const sample of samples) {
      this.#followSlowClock(sample);
      times[sample.index] = Math.min(sample.at, Math.round(sample.timestamp + this.#offset));
      this.#lastTimestamp = sample.timestamp;
    }
  }

  /** A clock falls behind when it drifts, or when its sandbox is suspended. */
  #followSlowClock(sample: Sample): void {
    const first = this.#firstDelayed;
    const delay = delayOf(sample);
    if (delay - this.#offset < JITTER) this.#firstDelayed = undefined;
    else if (!first || Math.abs(delay - delayOf(first)) >= JITTER) this.#firstDelayed = sample;
    else if (sample.at - first.at >= LASTING) this.#offset = delay;
  }
}

export function isFromCoordinator({ chunk: { type, name } }: Entry): boolean {
  return type === "CUSTOM" && typeof name === "string" && name.startsWith("runwarden.");
}

function timestampOf({ chunk: { timestamp } }: Entry): number | undefined {
  if (typeof timestamp !== "number") return undefined;
  return timestamp >= PLAUSIBLE.from && timestamp < PLAUSIBLE.to ? timestamp : undefined;
}

function samplesOf(entries: Entry[]): Sample[] {
  return entries.flatMap((entry, index) => {
    const timestamp = timestampOf(entry);
    return timestamp === undefined ? [] : { index, at: entry.at, timestamp };
  });
}

/** Splits samples wherever the clock was set back. */
function byClockSetting(samples: Sample[]): Sample[][] {
  const groups: Sample[][] = [];
  let previous = Infinity;
  for (const sample of samples) {
    if (sample.timestamp < previous - JITTER) groups.push([]);
    groups.at(-1)?.push(sample);
    previous = sample.timestamp;
  }
  return groups;
}

function delayOf({ at, timestamp }: Sample): number {
  return at - timestamp;
}

/** Whether the samples happened over some time, but were stored together. */
function isBacklog(samples: Sample[]): boolean {
  const first = samples[0] as Sample;
  const last = samples.at(-1) as Sample;
  return last.at - first.at < JITTER && delayOf(first) - delayOf(last) >= JITTER;
}
