import { once } from "node:events";
import * as http from "node:http";
import { type AddressInfo, connect } from "node:net";
import type { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import { sleep } from "../e2e/support/index.ts";
import type { Random } from "./random.ts";

/** How many of every 100 requests meet each fate. */
const FATES = { dropped: 3, truncated: 3, replyLost: 5, delayed: 10, repeated: 8 };

type Fate = keyof typeof FATES;

/** A bad network between the clients and workerd. It cuts, delays and repeats. */
export class FaultyProxy {
  readonly counts = { requests: 0, sockets: 0, streamsCut: 0 } as Record<string, number>;
  readonly #upstream: { host: string; port: number };
  readonly #random: Random;
  readonly #sockets = new Set<Duplex>();
  readonly #server = http.createServer();

  private constructor(upstream: URL, random: Random) {
    this.#upstream = { host: upstream.hostname, port: Number(upstream.port) };
    this.#random = random;
    this.#server.on("request", (request, response) => {
      this.#relay(request, response).catch(() => response.destroy());
    });
    this.#server.on("upgrade", (request, socket) => this.#splice(request, socket));
  }

  static async start(upstream: string, random: Random): Promise<FaultyProxy> {
    const proxy = new FaultyProxy(new URL(upstream), random);
    await once(proxy.#server.listen(0, "127.0.0.1"), "listening");
    return proxy;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  stop(): void {
    this.#server.close().closeAllConnections();
    for (const socket of this.#sockets) socket.destroy();
  }

  async #relay(request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const body = await buffer(request);
    const fate = this.#drawFate();
    if (fate === "delayed") await sleep(this.#random.between(10, 1500));
    if (fate === "repeated") {
      const repeat = () => this.#forward(request, body).on("response", (reply) => reply.destroy());
      setTimeout(repeat, this.#random.pick([0, 20, 500, 3000])).unref();
    }
    if (fate === "truncated") {
      const upstream = this.#open(request);
      upstream.write(body.subarray(0, body.length >> 1), () => upstream.destroy());
    }
    if (fate === "dropped" || fate === "truncated") return void response.destroy();

    const upstream = this.#forward(request, body);
    response.on("close", () => upstream.destroy());
    const [reply] = (await once(upstream, "response")) as [http.IncomingMessage];
    if (fate === "replyLost") return void response.destroy();
    const { connection, ...headers } = reply.headers;
    response.writeHead(Number(reply.statusCode), headers).flushHeaders();
    reply.on("error", () => response.destroy()).pipe(response);
    if (headers["content-type"]?.includes("event-stream")) this.#cutSomeday(response);
  }

  #open({ method, url, headers }: http.IncomingMessage): http.ClientRequest {
    const options = { ...this.#upstream, method, path: url, headers, agent: false };
    return http.request(options).on("error", () => {});
  }

  #forward(request: http.IncomingMessage, body: Buffer): http.ClientRequest {
    return this.#open(request).end(body);
  }

  #splice(request: http.IncomingMessage, client: Duplex): void {
    this.#count("sockets");
    const upstream = connect({ ...this.#upstream, noDelay: true });
    const headers = Object.entries(request.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    upstream.write(`GET ${request.url} HTTP/1.1\r\n${headers.join("")}\r\n`);
    this.#sockets.add(client);
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ] as const) {
      from.on("data", (bytes) => {
        // A cut loses these bytes, which may be a frame or the acknowledgement of one.
        if (this.#random.percent(1)) return this.#cut(client);
        to.write(bytes);
        if (!this.#random.percent(5)) return;
        from.pause();
        setTimeout(() => from.resume(), this.#random.between(10, 800)).unref();
      });
      from.on("error", () => to.destroy()).on("close", () => to.end(() => to.destroy()));
      from.on("end", () => from.destroy());
    }
    client.on("close", () => this.#sockets.delete(client));
  }

  #cutSomeday(response: http.ServerResponse): void {
    const timer = setTimeout(() => this.#cut(response), this.#random.between(200, 20_000));
    response.on("close", () => clearTimeout(timer));
  }

  #cut(stream: { destroy(): void }): void {
    this.#count("streamsCut");
    stream.destroy();
  }

  #drawFate(): Fate | undefined {
    this.#count("requests");
    let draw = this.#random.between(1, 100);
    for (const [fate, share] of Object.entries(FATES)) {
      draw -= share;
      if (draw > 0) continue;
      this.#count(fate);
      return fate as Fate;
    }
    return undefined;
  }

  #count(what: string): void {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }
}
