// What the browser remembers. A browser may forbid storage, and then nothing is remembered.

type Name = "key" | "theme";

export function recall(name: Name): string | undefined {
  try {
    const key = `runwarden.v1.${name}`;
    return sessionStorage.getItem(key) ?? localStorage.getItem(key) ?? undefined;
  } catch {
    return undefined;
  }
}

/** `undefined` forgets it. */
export function remember(name: Name, value: string | undefined, beyondThisTab = true): void {
  try {
    const key = `runwarden.v1.${name}`;
    sessionStorage.removeItem(key);
    localStorage.removeItem(key);
    if (value !== undefined) (beyondThisTab ? localStorage : sessionStorage).setItem(key, value);
  } catch {}
}
