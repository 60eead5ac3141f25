// Where things go on the liveness timeline. Positions are percentages of its width.
import { DAY, HOUR, MINUTE, SECOND } from "./format.ts";
import type { Span, Stamp } from "./history.ts";

export const FULL_WIDTH = 98.5;
const BUCKETS = 120;
const MOST_ROWS = 3;
/** Neighbouring bars that are narrower and closer together than this are drawn as one bar. */
const SLIVER = 0.5;

/**
 * Turns times into positions. The future has a scale of its own, because on one scale a deadline an
 * hour away would leave almost no room for the past.
 */
export class Scale {
  readonly from: number;
  readonly present: number;
  /** The position of `present`. */
  readonly edge: number;
  readonly #horizon: number;

  constructor(from: number, present: number, horizon = present, edge = FULL_WIDTH) {
    this.from = Math.min(from, present - SECOND);
    this.present = present;
    this.edge = edge;
    this.#horizon = Math.max(horizon, present + 1);
  }

  x(time: number): number {
    const { from, present, edge } = this;
    if (time <= present) return Math.max(0, ((time - from) / (present - from)) * edge);
    return edge + Math.min(1, (time - present) / (this.#horizon - present)) * (FULL_WIDTH - edge);
  }

  timeAt(x: number): number {
    return this.from + Math.min(1, x / this.edge) * (this.present - this.from);
  }

  /** The times to label on the axis: round ones, such as every five minutes. */
  ticks(): number[] {
    const length = this.present - this.from;
    const steps = [1, 2, 5, 10, 15, 30].flatMap((n) => [n * SECOND, n * MINUTE]);
    steps.push(...[1, 2, 3, 6, 12].map((n) => n * HOUR), Math.ceil(length / 6 / DAY) * DAY);
    const step = Math.min(...steps.filter((step) => length / step <= 6));
    const first = Math.ceil(this.from / step) * step;
    const ticks = Array.from({ length: 7 }, (_, i) => first + i * step);
    return ticks.filter((time) => time < this.present);
  }
}

export interface Bucket {
  left: number;
  right: number;
  at: number;
  count: number;
  /**
   * From 0 to 1. The scale is a square root, so that a single event is still visible beside a
   * burst.
   */
  height: number;
  late: boolean;
}

/**
 * Counts events in buckets of time. Buckets begin at fixed times, not at fixed positions, so their
 * bars slide as time passes instead of flickering.
 */
export function histogram(events: Stamp[], scale: Scale, lastSeq: number): Bucket[] {
  const size = 2 ** Math.ceil(Math.log2((scale.present - scale.from) / BUCKETS));
  const buckets = [];
  for (let at = Math.floor(scale.from / size) * size; at <= scale.present; at += size) {
    const first = countBefore(events, Math.max(at, scale.from));
    const next = countBefore(events, at + size);
    if (next === first) continue;
    const left = scale.x(at);
    const right = scale.x(Math.min(at + size, scale.present));
    const late = (events[next - 1]?.seq ?? 0) > lastSeq;
    buckets.push({ left, right, at, count: next - first, late });
  }
  const most = Math.max(...buckets.map(({ count }) => count));
  return buckets.map((bucket) => ({ ...bucket, height: Math.sqrt(bucket.count / most) }));
}

/** The event that happened nearest to a time. */
export function nearest(events: Stamp[], time: number): Stamp | undefined {
  const index = countBefore(events, time);
  const before = events[index - 1];
  const after = events[index];
  return before && (!after || time - before.at < after.at - time) ? before : after;
}

/** Counts by binary search, so the events must be in ascending order. */
function countBefore(events: Stamp[], time: number): number {
  let low = 0;
  let high = events.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((events[middle] as Stamp).at < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

export interface Bar {
  left: number;
  right: number;
  row: number;
  /** How many spans were merged into this bar. `span` is the one whose name it shows. */
  count: number;
  /** How many of them failed. */
  failures: number;
  span: Span;
}

/** Lays spans, given in order of their start, in as few rows as they need. */
export function pack(spans: Span[], scale: Scale): Bar[] {
  const bars: Bar[] = [];
  const lastOfRow: Bar[] = [];
  const isSliver = (span: Span): boolean =>
    span.end !== undefined && scale.x(span.end) - scale.x(span.start) < SLIVER;
  for (const span of spans) {
    const end = Math.min(span.end ?? Infinity, scale.present);
    if (end < scale.from || span.start > scale.present) continue;
    const left = scale.x(span.start);
    const right = scale.x(end);
    const failures = span.state === "failed" ? 1 : 0;
    const free = lastOfRow.findIndex((bar) => bar.right <= left && bar.span.end !== undefined);
    const row = free >= 0 ? free : Math.min(lastOfRow.length, MOST_ROWS - 1);
    const last = lastOfRow[row];
    const touches = last && left - last.right < SLIVER && isSliver(span) && isSliver(last.span);
    if (last && (free < 0 || touches)) {
      last.left = Math.min(last.left, left);
      last.right = Math.max(last.right, right);
      last.count++;
      last.failures += failures;
      if (span.end === undefined && last.span.end !== undefined) last.span = span;
    } else {
      const bar = { left, right, row, count: 1, failures, span };
      bars.push(bar);
      lastOfRow[row] = bar;
    }
  }
  return bars;
}

/** Where work failed, to the nearest sliver. A bar of merged spans would otherwise hide it. */
export function failurePositions(spans: Span[], scale: Scale): number[] {
  const positions = new Set<number>();
  for (const { state, end } of spans) {
    if (state !== "failed" || end === undefined || end < scale.from) continue;
    positions.add(Math.round(scale.x(end) / SLIVER) * SLIVER);
  }
  return [...positions];
}
