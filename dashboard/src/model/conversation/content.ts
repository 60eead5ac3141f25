import { fields, plain } from "../../api/json.ts";
import { shorten } from "../format.ts";

/** The text of a message or a result. Images and other such parts are named, and never loaded. */
export function contentText(content: unknown): string {
  const isParts =
    Array.isArray(content) && content.every((part) => typeof fields(part).type === "string");
  return isParts ? content.map(partText).join("\n") : plain(content);
}

function partText(part: unknown): string {
  const own = fields(part);
  if (own.type === "text") return plain(own.text ?? own.content);
  const source = fields(own.source);
  const address = plain(source.type === "url" ? (source.value ?? source.url) : own.url);
  const facts = [
    own.filename ?? fields(own.metadata).filename,
    own.mimeType ?? own.mediaType ?? source.mimeType ?? source.media_type,
    address.startsWith("data:") ? "" : address,
  ];
  const known = facts.map((fact) => shorten(plain(fact), 300)).filter(Boolean);
  if (known.length > 0) return `[${own.type}: ${known.join(", ")}]`;
  return own.source || own.data || address ? `[${own.type}]` : plain(part);
}
