/** Microseconds on a clock that all processes of the machine share. */
export function clock(): number {
  return Number(process.hrtime.bigint() / 1000n);
}

export const EVENT_BYTES = 120;

const HEAD = '{"type":"TEXT_MESSAGE_CONTENT","messageId":"m1","delta":"';
const WORDS = " the quick brown fox jumps over the lazy dog".repeat(3);

/** An AG-UI event of `EVENT_BYTES`, whose text begins with `stamp`. */
export function event(stamp: number): string {
  return `${`${HEAD}${stamp}${WORDS}`.slice(0, EVENT_BYTES - 2)}"}`;
}

export function stampOf(frame: string): number | undefined {
  const stamp = /"delta":"(\d+)/.exec(frame)?.[1];
  return stamp === undefined ? undefined : Number(stamp);
}

export function batch(count: number): string {
  return Array.from({ length: count }, (_, index) => event(index)).join("\n");
}
