import { hash } from "node:crypto";

/** Repeatable random numbers. Each name has its own sequence, so timing cannot change who gets which. */
export class Random {
  readonly name: string;
  #draws = 0;

  constructor(name: string) {
    this.name = name;
  }

  fork(name: string): Random {
    return new Random(`${this.name}/${name}`);
  }

  /** A whole number from `low` to `high`, both included. */
  between(low: number, high: number): number {
    const draw = hash("sha256", `${this.name}#${this.#draws++}`, "buffer").readUInt32BE();
    return low + (draw % (high - low + 1));
  }

  percent(chance: number): boolean {
    return this.between(1, 100) <= chance;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)] as T;
  }
}
