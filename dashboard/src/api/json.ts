// Reads and shows JSON without rounding 64-bit numbers, since a rounded id names something else.

type Reviver = (key: string, value: unknown, context?: { source?: string }) => unknown;

const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };

const keepDigits: Reviver = (_key, value, context) =>
  rawJSON && context?.source && typeof value === "number" && Math.abs(value) >= 2 ** 53
    ? rawJSON(context.source)
    : value;

/** `undefined` if the text is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text, /\d{16}/.test(text) ? keepDigits : undefined);
  } catch {
    return undefined;
  }
}

export type Fields = { readonly [key: string]: unknown };

export function fields(value: unknown): Fields {
  return typeof value === "object" && value !== null ? (value as Fields) : {};
}

/**
 * Text to show for any value: a string unchanged, "" for a missing value, and otherwise its JSON.
 */
export function plain(value: unknown, indent?: number): string {
  if (typeof value === "string") return value;
  return value === undefined || value === null ? "" : JSON.stringify(value, null, indent);
}

/** Parses what a person typed, so that each number is sent on as it was written. It can throw. */
export function parseExact(text: string): unknown {
  const keepSource: Reviver = (_key, value, context) =>
    rawJSON && context?.source && typeof value === "number" ? rawJSON(context.source) : value;
  return JSON.parse(text, keepSource);
}
