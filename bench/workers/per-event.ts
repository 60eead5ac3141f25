import { accept, type Socket, type State } from "./runtime.ts";

/**
 * The usual design, one object a run. It reads the runner's streamed response, writes each event
 * and the run's record in one transaction, and feeds each tail from storage.
 */
export class PerEvent {
  readonly #state: State;
  /** The last `seq` that each tail was sent. */
  readonly #tails = new Map<Socket, number>();
  #record = { status: "running", lastSeq: -1, updatedAt: 0 };

  constructor(state: State) {
    this.#state = state;
    const { sql } = state.storage;
    sql.exec(`CREATE TABLE IF NOT EXISTS log (seq INTEGER PRIMARY KEY, at INTEGER, chunk TEXT);
      CREATE TABLE IF NOT EXISTS run (id INTEGER PRIMARY KEY, record TEXT)`);
    for (const { record } of sql.exec<{ record: string }>("SELECT record FROM run")) {
      this.#record = JSON.parse(record);
    }
  }

  async fetch(request: Request): Promise<Response> {
    const { pathname, searchParams } = new URL(request.url);
    if (pathname.endsWith("/stream")) {
      const [socket, response] = accept(this.#state);
      this.#feed(socket, Number(searchParams.get("lastSeq") ?? -1));
      return response;
    }
    if (pathname.endsWith("/import")) {
      // This route only fills the log for a replay, and is never timed.
      for (const line of (await request.text()).split("\n")) this.#write(line);
    } else {
      await this.#read(await fetch(await request.text()));
    }
    return Response.json(this.#record);
  }

  webSocketClose(socket: Socket): void {
    this.#tails.delete(socket);
  }

  async #read(runner: Response): Promise<void> {
    let rest = "";
    for await (const text of runner.body?.pipeThrough(new TextDecoderStream()) ?? []) {
      const lines = (rest + text).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) {
        await this.#state.storage.transaction(async () => this.#write(line));
        for (const [socket, lastSeq] of this.#tails) this.#feed(socket, lastSeq);
      }
    }
  }

  #write(line: string): void {
    const status = JSON.parse(line).type === "RUN_FINISHED" ? "completed" : "running";
    const record = { status, lastSeq: this.#record.lastSeq + 1, updatedAt: Date.now() };
    const { sql } = this.#state.storage;
    sql.exec("INSERT INTO log VALUES (?, ?, ?)", record.lastSeq, record.updatedAt, line);
    sql.exec("INSERT OR REPLACE INTO run VALUES (0, ?)", JSON.stringify(record));
    this.#record = record;
  }

  #feed(socket: Socket, lastSeq: number): void {
    const query = "SELECT seq, at, chunk FROM log WHERE seq > ? ORDER BY seq";
    for (const [seq, at, chunk] of this.#state.storage.sql.exec(query, lastSeq).raw()) {
      socket.send(`{"seq":${seq},"at":${at},"chunk":${chunk}}`);
    }
    this.#tails.set(socket, this.#record.lastSeq);
    if (this.#record.status === "running") return;
    socket.send(JSON.stringify({ type: "status", record: this.#record }));
    socket.close(1000, "");
    this.#tails.delete(socket);
  }
}
