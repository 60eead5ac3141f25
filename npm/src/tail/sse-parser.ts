export interface SseMessage {
  /** The last `id` that the stream has given. */
  id: string | undefined;
  data: string;
}

/** Parses server-sent events. A message that a cut leaves unfinished is never given out. */
export class SseParser {
  readonly #decoder = new TextDecoder();
  #line = "";
  #endedWithCr = false;
  #id: string | undefined;
  #data: string[] = [];

  /** Gives the messages that these bytes complete. */
  push(bytes: Uint8Array): SseMessage[] {
    let text = this.#decoder.decode(bytes, { stream: true });
    if (text === "") return [];
    // A CRLF that is split between two chunks is one line break.
    if (this.#endedWithCr && text.startsWith("\n")) text = text.slice(1);
    this.#endedWithCr = text.endsWith("\r");

    // Only the new text is searched, so a long line in many chunks takes linear time.
    const lines = text.split(/\r\n|\r|\n/);
    lines[0] = this.#line + lines[0];
    this.#line = lines.pop() ?? "";
    return lines.flatMap((line) => this.#take(line) ?? []);
  }

  #take(line: string): SseMessage | undefined {
    if (line === "") {
      const data = this.#data.splice(0);
      return data.length > 0 ? { id: this.#id, data: data.join("\n") } : undefined;
    }
    const colon = line.includes(":") ? line.indexOf(":") : line.length;
    const field = line.slice(0, colon);
    const value = line.slice(colon + (line[colon + 1] === " " ? 2 : 1));
    if (field === "data") this.#data.push(value);
    if (field === "id") this.#id = value;
    return undefined;
  }
}
