import type { Limit } from "runwarden";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS = new Map([
  ["d", DAY],
  ["h", HOUR],
  ["m", MINUTE],
  ["s", SECOND],
  ["ms", 1],
]);

/**
 * Shows a duration in its largest unit. The next unit is added where the largest alone is too
 * rough.
 */
export function span(duration: number): string {
  const both = (large: string, small: string): string => {
    const [size = 1, step = 1] = [UNITS.get(large), UNITS.get(small)];
    const rest = Math.floor((duration % size) / step);
    return `${Math.floor(duration / size)}${large}${rest ? ` ${rest}${small}` : ""}`;
  };
  if (duration >= DAY) return both("d", "h");
  if (duration >= HOUR) return both("h", "m");
  if (duration >= 5 * MINUTE) return `${Math.floor(duration / MINUTE)}m`;
  if (duration >= MINUTE) return both("m", "s");
  return `${Math.floor(Math.max(duration, 0) / SECOND)}s`;
}

/** Like `span`, but it can also show a duration of less than a second. */
export function took(duration: number): string {
  return duration < SECOND ? `${duration}ms` : span(duration);
}

/** A record's limit in milliseconds; `Infinity` for "none". */
export function millis(limit: Limit): number {
  const parts = [...limit.matchAll(/(\d+)(ms|[smhd])/g)];
  if (parts.length === 0) return Infinity;
  return parts.reduce((sum, [, n, unit = ""]) => sum + Number(n) * (UNITS.get(unit) ?? 0), 0);
}

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY_AND_HOUR = new Intl.DateTimeFormat(undefined, {
  weekday: "short",
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
});
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function timeOfDay(at: number): string {
  return TIME.format(at);
}

export function dayAndHour(at: number): string {
  return DAY_AND_HOUR.format(at);
}

export function dateAndTime(at: number): string {
  return DATE.format(at);
}

export function count(n: number, noun: string): string {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}

export function shorten(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text;
}

/**
 * Removes colour codes, and writes as escapes any characters that could hide or reorder the text.
 */
export function visible(text: string): string {
  return (
    text
      // biome-ignore lint/suspicious/noControlCharactersInRegex: it is what a colour code starts with
      .replace(/\x1b\[[\d;]*m/g, "")
      .replace(/\r\n?/g, "\n")
      .replace(
        /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu,
        (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
      )
  );
}

/** A cost of less than a cent gets more digits, so that it does not look like none. */
export function dollars(amount: number): string {
  const digits = amount > 0 && amount < 0.01 ? 4 : 2;
  return `$${amount.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

export function shortId(runId: string): string {
  return runId.slice(-8);
}

export function runName({ title, threadId }: { title?: string | null; threadId: string }): string {
  return visible(title || threadId);
}
