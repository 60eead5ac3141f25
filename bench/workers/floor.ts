import { accept, type Socket, type State } from "./runtime.ts";

/**
 * The fastest that a Durable Object can be at this job: it parses a request and stores one row. It
 * has no tokens, offsets, tails or watchdog.
 */
export class Floor {
  readonly #state: State;

  constructor(state: State) {
    this.#state = state;
    state.storage.sql.exec("CREATE TABLE IF NOT EXISTS log (id INTEGER PRIMARY KEY, body TEXT)");
  }

  async fetch(request: Request): Promise<Response> {
    if (request.url.endsWith("/link")) return accept(this.#state)[1];
    const body = await request.text();
    if (request.url.endsWith("/events")) return Response.json(this.#append(body));
    const { id, params } = JSON.parse(body);
    this.#store(body);
    if (request.url.endsWith("/create")) return Response.json({}, { status: 202 });
    const text = String(params.arguments.text.split(/\s+/).length);
    return Response.json({ jsonrpc: "2.0", id, result: { content: [{ type: "text", text }] } });
  }

  webSocketMessage(socket: Socket, frame: ArrayBuffer): void {
    socket.send(JSON.stringify(this.#append(new TextDecoder().decode(frame))));
  }

  webSocketClose(): void {}

  #append(batch: string): { type: "ack"; count: number } {
    const lines = batch.split("\n");
    for (const line of lines) {
      if (typeof JSON.parse(line).type !== "string") throw new Error("An event needs a type");
    }
    this.#store(batch);
    return { type: "ack", count: lines.length };
  }

  #store(body: string): void {
    this.#state.storage.sql.exec("INSERT INTO log (body) VALUES (?)", body);
  }
}
