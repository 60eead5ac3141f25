// Carries the caller's text in URLs and headers without changing what it means.
import { invalidRequest } from "../error.ts";

export function baseUrl(name: string, text: string | URL): URL {
  const trimmed = String(text).trim();
  const url = URL.canParse(trimmed) ? new URL(trimmed) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new TypeError(`\`${name}\` must start with http:// or https://, but is "${trimmed}"`);
  }
  if (url.username || url.password || url.search) {
    throw new TypeError(`\`${name}\` cannot have a user, a password or a query`);
  }
  return url;
}

/** One segment of a path. A URL would drop `.` or `..`, even escaped, and reach another route. */
export function segment(name: string, text: string): string {
  if (typeof text !== "string" || ["", ".", ".."].includes(text)) {
    throw invalidRequest(`${name} cannot be ${JSON.stringify(text)}`);
  }
  return encodeURIComponent(text);
}

/** A header holds only ASCII, and loses the spaces at its ends, so other text is escaped. */
export function headerText(text: string): string {
  return /[^ -~]|^ | $/.test(text) ? encodeURIComponent(text) : text;
}

/** `crypto.randomUUID` would be missing on a page that is served over plain HTTP. */
export function randomKey(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
