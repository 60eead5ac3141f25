import type { Item, Note, Subagent, Tool } from "./items.ts";

type Fresh<T> = T extends Item ? Omit<T, "id" | "at" | "depth"> : never;
type OfKind<K, T = Item> = T extends Item ? (K extends T["kind"] ? T : never) : never;

/** Holds the items, and stamps each new one with the event that is being read. */
export class Tree {
  readonly items: Item[] = [];
  now = { seq: 0, at: 0 };
  hasEnded = false;
  #made = 0;

  add<F extends Fresh<Item>>(fresh: F, parent?: Subagent | Tool): OfKind<F["kind"]> {
    const { seq, at } = this.now;
    const depth = parent ? parent.depth + Number(parent.kind === "subagent") : 0;
    const id = String(this.#made++);
    const item = { id, seq, at, isLate: this.hasEnded, parent, depth, ...fresh } as Item;
    this.childrenOf(parent).push(item);
    return item as OfKind<F["kind"]>;
  }

  note(kind: Note["kind"], title: string, text = "", parent?: Subagent): void {
    this.add({ kind, title, text }, parent);
  }

  change<T extends Item>(item: T, changes?: Partial<T>): void {
    Object.assign(item, changes).hasChanged = true;
  }

  childrenOf(parent?: Subagent | Tool): Item[] {
    return parent?.children ?? this.items;
  }
}
