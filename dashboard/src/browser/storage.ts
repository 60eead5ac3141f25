// Keeps small values in the browser's storage. If the browser forbids storage, nothing is kept.

type Name = "key" | "theme";

export function recall(name: Name): string | undefined {
  try {
    const key = `runwarden.v1.${name}`;
    return sessionStorage.getItem(key) ?? localStorage.getItem(key) ?? undefined;
  } catch {
    return undefined;
  }
}

/** Stores a value, or removes it if it is `undefined`. */
export function remember(name: Name, value: string | undefined, beyondThisTab = true): void {
  try {
    const key = `runwarden.v1.${name}`;
    sessionStorage.removeItem(key);
    localStorage.removeItem(key);
    if (value !== undefined) (beyondThisTab ? localStorage : sessionStorage).setItem(key, value);
  } catch {}
}
