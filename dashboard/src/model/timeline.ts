// Where things go on the liveness timeline. Positions are percentages of its width.
import type { RunRecord } from "runwarden";
import { DAY, HOUR, MINUTE, SECOND } from "./format.ts";
import { countdown, limit, type Moment, warnedRule } from "./liveness.ts";
import { type Log, type Mark, rank, type Span, type Stamp } from "./log.ts";

export const FULL_WIDTH = 98.5;
const BUCKETS = 120;
const MOST_ROWS = 3;
/** Neighbouring bars that are narrower and closer together than this are drawn as one bar. */
const SLIVER = 0.5;

export interface Future {
  warnsAt?: number;
  failsAt?: number;
  closesAt?: number;
}

export function future(moment: Moment): Future {
  const { run } = moment;
  if (run.bridge.state === "lingering") return { closesAt: run.bridge.closesAt };
  const next = countdown(moment);
  if (!next?.deadline) return {};
  if (run.watchdog.warned) return { failsAt: next.deadline };
  const onlyWarns = run.onStall === "warn" && (next.clock === "stall" || next.clock === "tool");
  const failsAt = onlyWarns ? undefined : next.deadline + limit(run, "warning");
  return { warnsAt: next.deadline, failsAt };
}

/** When the standing warning was given. A rule without a deadline may have warned since. */
export function warnedSince(run: RunRecord, log: Log): number | undefined {
  if (!run.watchdog.warned) return undefined;
  const rule = run.watchdog.clock === "custom" ? warnedRule(run) : undefined;
  const isStanding = ({ clock, code }: Mark): boolean =>
    clock === run.watchdog.clock && (rule === undefined || code === rule);
  return log.warnings.findLast(isStanding)?.at;
}

/** The time at which the timeline's past ends and its future, if it has one, begins. */
export function presentOf(run: RunRecord, log: Log, now: number): number {
  const known = Math.max(
    run.updatedAt,
    run.agent.lastSeenAt ?? 0,
    log.rows.at(-1)?.at ?? 0,
    log.activity.at(-1)?.at ?? 0,
  );
  return run.bridge.state === "closed" ? known : Math.max(known, now);
}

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
  const before = (time: number): number => rank(events.length, (i) => events[i]?.at ?? 0, time);
  const buckets = [];
  for (let at = Math.floor(scale.from / size) * size; at <= scale.present; at += size) {
    const [first, next] = [before(Math.max(at, scale.from)), before(at + size)];
    if (next === first) continue;
    const [left, right] = [scale.x(at), scale.x(Math.min(at + size, scale.present))];
    const late = (events[next - 1]?.seq ?? 0) > lastSeq;
    buckets.push({ left, right, at, count: next - first, late });
  }
  const most = Math.max(...buckets.map(({ count }) => count));
  return buckets.map((bucket) => ({ ...bucket, height: Math.sqrt(bucket.count / most) }));
}

export interface Bar {
  left: number;
  right: number;
  row: number;
  /** How many spans were merged into this bar. `span` is the one whose name it shows. */
  count: number;
  span: Span;
}

/** Lays spans, given in order of their start, in as few rows as they need. */
export function pack(spans: Span[], scale: Scale): Bar[] {
  const bars: Bar[] = [];
  const lastOfRow: Bar[] = [];
  const isSliver = (span: Span): boolean =>
    span.end !== undefined && scale.x(span.end) - scale.x(span.start) < SLIVER;
  for (const span of spans) {
    const end = span.end ?? scale.present;
    if (end < scale.from) continue;
    const [left, right] = [scale.x(span.start), scale.x(end)];
    const free = lastOfRow.findIndex((bar) => bar.right <= left && bar.span.end !== undefined);
    const row = free >= 0 ? free : Math.min(lastOfRow.length, MOST_ROWS - 1);
    const last = lastOfRow[row];
    const touches = last && left - last.right < SLIVER && isSliver(span) && isSliver(last.span);
    if (last && (free < 0 || touches)) {
      last.right = Math.max(last.right, right);
      last.count++;
      if (span.end === undefined && last.span.end !== undefined) last.span = span;
    } else {
      const bar = { left, right, row, count: 1, span };
      bars.push(bar);
      lastOfRow[row] = bar;
    }
  }
  return bars;
}
