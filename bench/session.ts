import type { Measurement } from "./figure.ts";
import type { Endpoint } from "./platform.ts";
import { profile } from "./profile.ts";

export interface Settings {
  /**
   * Use tiny loads and one round. This only shows that the benchmark works; its figures mean
   * nothing.
   */
  quick: boolean;
  rounds?: number;
  profile: boolean;
  realHour: boolean;
}

export type Row = (session: Session) => Promise<Measurement[]>;

/** What a row needs to know about how it is being run. */
export class Session {
  readonly #row: string;
  readonly settings: Settings;

  constructor(row: string, settings: Settings) {
    this.#row = row;
    this.settings = settings;
  }

  size(full: number, quick: number): number {
    return this.settings.quick ? quick : full;
  }

  rounds(usual: number): number {
    return this.settings.rounds ?? this.size(usual, 1);
  }

  /**
   * Takes one sample of each contender in every round. The order is reversed each round, so that
   * none gains from going first, and a first round for warming up is discarded. With `--profile`,
   * the CPU of `subject` is profiled meanwhile.
   */
  async interleave<Name extends string, T>(
    subject: Endpoint,
    usualRounds: number,
    contenders: Record<Name, (isWarmUp: boolean) => Promise<T>>,
  ): Promise<Record<Name, T[]>> {
    const names = Object.keys(contenders) as Name[];
    const samples = Object.fromEntries(names.map((name) => [name, [] as T[]])) as Record<Name, T[]>;
    for (const name of this.settings.quick ? [] : names) await contenders[name](true);
    const measure = async () => {
      for (let round = 0; round < this.rounds(usualRounds); round++) {
        for (const name of names.reverse()) samples[name].push(await contenders[name](false));
      }
    };
    await (this.settings.profile ? profile(this.#row, subject, measure) : measure());
    return samples;
  }
}

/** Times `work`, which handles `count` items, and gives the items per second. */
export async function rate(count: number, work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (1000 * count) / (performance.now() - start);
}

/** Calls `once` `count` times, one after another, and gives the calls per second. */
export function repeat(count: number, once: (index: number) => Promise<unknown>): Promise<number> {
  return rate(count, async () => {
    for (let index = 0; index < count; index++) await once(index);
  });
}
