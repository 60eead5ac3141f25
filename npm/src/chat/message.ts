// The user's message, as a chat client sends it and as AG-UI has it.
import { invalidRequest } from "../error.ts";
import type { JsonObject } from "../wire.ts";

export interface TextPart {
  type: "text";
  text: string;
}

export interface MediaPart {
  type: "image" | "audio" | "video" | "document";
  source: { type: "url" | "data"; value: string; mimeType?: string };
  metadata?: { filename?: string };
}

export type Part = TextPart | MediaPart;

export interface UserMessage {
  id: string;
  role: "user";
  content: string | unknown[];
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * Reads the last message of a request. The earlier ones are not used, because the thread has them
 * and a browser could have rewritten them.
 */
export async function readMessage(
  request: Request,
  contentOf: (message: JsonObject) => unknown,
): Promise<UserMessage> {
  const body: unknown = await request.json().catch(() => {
    throw invalidRequest("The request's body is not JSON.");
  });
  const last: unknown = isObject(body) && Array.isArray(body.messages) && body.messages.at(-1);
  if (!isObject(last) || last.role !== "user") {
    throw invalidRequest("The last of `messages` must be the user's.");
  }
  if (typeof last.id !== "string" || last.id === "" || !last.id.isWellFormed()) {
    throw invalidRequest("The user's message needs an `id`, by which a repeat is known.");
  }
  const content = contentOf(last);
  const isContent = typeof content === "string" || Array.isArray(content);
  if (!isContent || partsOf(content).every((part) => part.type === "text" && !part.text.trim())) {
    throw invalidRequest("The user's message has no text and no file.");
  }
  return { id: last.id, role: "user", content };
}

/** Content is stored as an app gave it, so a part of an unknown shape is shown as its JSON. */
export function partsOf(content: unknown): Part[] {
  return (Array.isArray(content) ? content : [content]).map((part: unknown) => {
    if (isMedia(part)) return part;
    const text = isObject(part) && part.type === "text" ? (part.text ?? part.content) : part;
    return { type: "text", text: textOf(text) };
  });
}

function isMedia(part: unknown): part is MediaPart {
  return (
    isObject(part) &&
    ["image", "audio", "video", "document"].some((type) => type === part.type) &&
    isObject(part.source) &&
    typeof part.source.value === "string"
  );
}

export function textOf(value: unknown): string {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/** A tool's arguments and result are usually JSON, but may be plain text or cut short. */
export function jsonOrText(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
