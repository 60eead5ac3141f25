// Keeps small values in the browser's storage. If the browser forbids storage, nothing is kept.

type Name = "key" | "theme" | "timeline" | "list" | "lastSignOut";

/** A value is kept for this tab alone, or for every tab and beyond the browser's exit. */
export type Scope = "tab" | "device";

const store = (scope: Scope): Storage => (scope === "tab" ? sessionStorage : localStorage);

export function recall(scope: Scope, name: Name): string | undefined {
  try {
    return store(scope).getItem(`runwarden.v1.${name}`) ?? undefined;
  } catch {
    return undefined;
  }
}

/** Stores a value, or removes it if it is `undefined`. */
export function remember(scope: Scope, name: Name, value: string | undefined): void {
  try {
    if (value === undefined) store(scope).removeItem(`runwarden.v1.${name}`);
    else store(scope).setItem(`runwarden.v1.${name}`, value);
  } catch {}
}
