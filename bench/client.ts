// Minimal clients for the timed rows. They parse no event, so that the time measured is the
// server's.

import { once } from "node:events";
import { Agent, type IncomingMessage, request } from "node:http";
import { WebSocket } from "ws";
import type { Run } from "../tests/e2e/support/index.ts";

type Headers = Record<string, string>;

const TRY_AGAIN = 1013;
/**
 * After the closing handshake, workerd may leave the connection open until the object sleeps, so
 * the client does not wait for it.
 */
const SOCKET = { perMessageDeflate: false, closeTimeout: 1 };
const agent = new Agent({ keepAlive: true, timeout: 4000 });

export const bearer = (token: string): Headers => ({ authorization: `Bearer ${token}` });

/** A POST if there is a body, else a GET. The response is left unread. */
export function open(url: string, headers: Headers = {}, body?: string | Buffer) {
  return new Promise<IncomingMessage>((resolve, reject) => {
    const method = body === undefined ? "GET" : "POST";
    request(url, { agent, method, headers }, resolve).on("error", reject).end(body);
  });
}

/** The body of a 2xx reply. Any other throws. */
export async function send(url: string, headers?: Headers, body?: string | Buffer) {
  const response = await open(url, headers, body);
  const chunks: Buffer[] = [];
  await once(
    response.on("data", (chunk) => chunks.push(chunk)),
    "end",
  );
  const reply = Buffer.concat(chunks);
  if (Number(response.statusCode) < 300) return reply;
  throw new Error(`HTTP ${response.statusCode} from ${url}: ${reply.subarray(0, 300)}`);
}

export function append(run: Run, batch: Buffer, offset?: number): Promise<Buffer> {
  const query = offset === undefined ? "" : `?offset=${offset}`;
  const url = `${run.api.url}/_agent/${run.runId}/events${query}`;
  return send(url, bearer(run.agentToken), batch);
}

export async function connect(url: string, protocols: string[] = [], headers: Headers = {}) {
  const socket = new WebSocket(url, protocols, { ...SOCKET, headers });
  await once(socket, "open");
  return socket;
}

export function link(run: Run): Promise<WebSocket> {
  const url = `${run.api.url}/_agent/${run.runId}/link`;
  return connect(url, ["runwarden.v1"], bearer(run.agentToken));
}

/** Sends a frame on a link and waits for its acknowledgement. */
export function exchange(socket: WebSocket, frame: string | Buffer): Promise<void> {
  return new Promise((resolve, reject) => {
    const hear = (data: Buffer) => {
      const { type } = JSON.parse(String(data));
      if (type === "state") return;
      socket.off("message", hear).off("close", reject);
      if (type === "ack") resolve();
      else reject(new Error(`The link refused a frame: ${data}`));
    };
    socket.on("message", hear).once("close", reject).send(frame);
  });
}

export function streamUrl(run: Run): string {
  return `${run.api.url}${run.path}/stream?token=${run.viewerToken}`;
}

/**
 * Tails a run over a WebSocket, from the first event to the status frame. It reconnects when the
 * coordinator closes the socket to make it resume.
 */
export class Tail {
  readonly opened: Promise<unknown>;
  /** How many events it was sent. */
  readonly finished: Promise<number>;

  constructor(url: string, onEvent: (frame: Buffer) => void = () => {}) {
    const opened = Promise.withResolvers<void>();
    this.finished = follow(url, opened.resolve, onEvent);
    this.opened = Promise.race([opened.promise, this.finished]);
  }
}

async function follow(url: string, onOpen: () => void, onEvent: (frame: Buffer) => void) {
  let count = 0;
  for (;;) {
    const socket = new WebSocket(`${url}&lastSeq=${count - 1}`, SOCKET);
    socket.on("open", onOpen).on("message", (frame: Buffer) => {
      // The third byte tells an event, `{"seq"…`, from the status frame, `{"type"…`.
      if (frame[2] !== 0x73) return;
      count++;
      onEvent(frame);
    });
    const [code] = await once(socket, "close");
    if (code === 1000) return count;
    if (code !== TRY_AGAIN) throw new Error(`A tail closed with ${code} after ${count} events`);
  }
}

/** Reads a whole log in pages, and says how many events it held. */
export async function readPages(run: Run): Promise<number> {
  for (let lastSeq = -1; ; ) {
    const url = `${run.api.url}${run.path}/events?lastSeq=${lastSeq}&limit=10000`;
    const page = await send(url, bearer(run.viewerToken));
    const end = String(page.subarray(page.lastIndexOf('{"seq":')));
    lastSeq = Number.parseInt(end.slice('{"seq":'.length), 10);
    if (!end.includes('"more":true')) return lastSeq + 1;
  }
}
