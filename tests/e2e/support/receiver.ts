import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { type Json, parse } from "./api.ts";
import { until } from "./wait.ts";

export interface Received {
  method: string;
  path: string;
  headers: IncomingMessage["headers"];
  text: string;
  /** The parsed body, if it is JSON. */
  body: Json;
  at: number;
  /** Whether the reply has been sent or its connection has gone. */
  closed: boolean;
}

type Handler = (request: Received, response: ServerResponse) => unknown;

/** A loopback server that stands in for a runner, a tool server or a webhook's receiver. */
export class Receiver {
  readonly requests: Received[] = [];
  handler: Handler;
  readonly #server = createServer((request, response) => this.#receive(request, response));

  private constructor(handler: Handler) {
    this.handler = handler;
    // By default Node closes a connection that has been idle for five seconds. If its event loop
    // is busy just then, it closes one on which workerd has already sent the next request.
    this.#server.keepAliveTimeout = 0;
  }

  /** The handler must end the response, or leave it open on purpose. By default: 202. */
  static async start(handler: Handler = (_, response) => response.writeHead(202).end()) {
    const receiver = new Receiver(handler);
    await once(receiver.#server.listen(0, "127.0.0.1"), "listening");
    return receiver;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  async #receive(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    const received: Received = {
      method: request.method ?? "",
      path: request.url ?? "",
      headers: request.headers,
      text: body,
      body: parse(body),
      at: Date.now(),
      closed: false,
    };
    response.once("close", () => {
      received.closed = true;
    });
    this.requests.push(received);
    await this.handler(received, response);
  }

  /** The first request that matches, whether it has come yet or not. */
  waitFor(matches: (request: Received) => unknown): Promise<Received> {
    return until(() => this.requests.find(matches), { describe: () => `a request ${matches}` });
  }

  async stop(): Promise<void> {
    const closed = once(this.#server.close(), "close");
    this.#server.closeAllConnections();
    await closed;
  }
}
