// The part of `ctx.container` that the `Container` class uses. host.js runs the processes.

export class StandIn {
  readonly #ctx: DurableObjectState;
  readonly #host: Fetcher;
  #started: Promise<unknown> = Promise.resolve();

  constructor(ctx: DurableObjectState, host: Fetcher) {
    this.#ctx = ctx;
    this.#host = host;
  }

  /** It is stored, because a container outlives a restart of its object. */
  get running(): boolean {
    return this.#ctx.storage.kv.get("stand-in:running") === true;
  }

  start(options: ContainerStartupOptions): void {
    if (this.running) throw new Error("start() cannot be called on a running container");
    this.#ctx.storage.kv.put("stand-in:running", true);
    this.#started = this.ask("start", options.env);
  }

  async monitor(): Promise<void> {
    try {
      await this.#started;
      await this.ask("wait");
    } finally {
      this.#ctx.storage.kv.put("stand-in:running", false);
    }
  }

  async destroy(): Promise<void> {
    await this.ask("destroy");
  }

  getTcpPort(port: number) {
    const fetch = async (url: string, init: RequestInit) => {
      await this.#started;
      const request = new Request(url, init);
      const { method, headers } = request;
      const body = request.body && (await request.text());
      const forwarded = { port, method, headers: [...headers], body };
      const reply = await this.ask<ResponseInit & { body: string }>("fetch", forwarded);
      return new Response(reply.body, reply);
    };
    return { fetch };
  }

  /** Calls a method of this thread's `Slot` in the host, and throws what that throws. */
  async ask<Result>(method: string, argument?: unknown): Promise<Result> {
    const body = JSON.stringify({ thread: this.#ctx.id.name, method, argument });
    const reply = await this.#host.fetch("http://host/", { method: "POST", body });
    if (!reply.ok) throw new Error(await reply.text());
    return reply.json();
  }
}
