import { visible } from "../format.ts";
import type { Row } from "./items.ts";
import { textOf } from "./markup.ts";
import { markupOf } from "./row-markup.ts";

/** A hit is named by its row's key, which stays the same while the row grows or moves. */
export interface Hit {
  key: string;
  /** Its place among the hits of that row, from 0. */
  nth: number;
}

/** Matches the query in any letter case, with any spacing, and with straight or curly quotes. */
export function patternOf(query: string): RegExp | undefined {
  const text = visible(query).trim();
  if (!text) return undefined;
  const spellings = new Set([text, text.normalize("NFC"), text.normalize("NFD")]);
  const sources = [...spellings].map((spelling) =>
    spelling
      .replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")
      .replace(/['‘’]/g, "['‘’]")
      .replace(/["“”]/g, '["“”]')
      .replace(/\s+/g, "\\s+"),
  );
  return new RegExp(sources.join("|"), "giu");
}

/** The hits of one pattern, in reading order. */
export class Hits {
  total = 0;
  /** Each row that has hits, and how many hits come before it. */
  readonly #rows: { row: Row; before: number; count: number }[] = [];

  add(row: Row, count: number): void {
    this.#rows.push({ row, before: this.total, count });
    this.total += count;
  }

  /** -1 if it is no longer a hit. */
  indexOf({ key, nth }: Hit): number {
    const found = this.#rows.find(({ row }) => row.key === key);
    return found && nth < found.count ? found.before + nth : -1;
  }

  /** The index wraps around at both ends. */
  at(index: number): (Hit & { row: Row }) | undefined {
    const wrapped = (index + this.total) % this.total;
    const found = this.#rows.findLast(({ before }) => before <= wrapped);
    return found && { row: found.row, key: found.row.key, nth: wrapped - found.before };
  }
}

/** Looks for one pattern. It remembers each row's count, so only new rows are read again. */
export class Search {
  readonly pattern: RegExp;
  readonly #counts = new WeakMap<Row, number>();

  constructor(pattern: RegExp) {
    this.pattern = pattern;
  }

  /** Yields after each row that it had to read, so that the caller can pause. */
  *scan(rows: readonly Row[]): Generator<void, Hits> {
    const hits = new Hits();
    for (const row of rows) {
      let count = this.#counts.get(row);
      if (count === undefined) {
        row.text ??= textOf(markupOf(row));
        count = row.text.match(this.pattern)?.length ?? 0;
        this.#counts.set(row, count);
        yield;
      }
      if (count > 0) hits.add(row, count);
    }
    return hits;
  }
}
