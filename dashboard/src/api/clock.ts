// The coordinator's time. A browser whose clock is wrong would show living agents as silent.

/** The `Date` header has whole seconds, and spends time in transit. */
const TOLERANCE = 3000;

let offset = 0;

export function now(): number {
  return Date.now() + offset;
}

export function syncClock(date: string | null): void {
  const error = Date.parse(date ?? "") + 500 - now();
  if (Math.abs(error) > TOLERANCE) offset += error;
}
