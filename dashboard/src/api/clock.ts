// Estimates the coordinator's time. With the browser's own clock, a wrongly set one would make live
// agents look silent.

/**
 * Smaller differences are ignored, since the `Date` header has whole seconds and takes time to
 * arrive.
 */
const TOLERANCE = 3000;

let offset = 0;

export function now(): number {
  return Date.now() + offset;
}

export function syncClock(date: string | null): void {
  const error = Date.parse(date ?? "") + 500 - now();
  if (Math.abs(error) > TOLERANCE) offset += error;
}
