import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import { connect } from "node:net";
import { until } from "../../support/index.ts";

/** What gateways answer while they are down. The last one imitates the coordinator exactly. */
export const GATEWAY_REFUSALS = [
  { status: 403, body: "<h1>Forbidden</h1>" },
  { status: 200, body: "<h1>Sign in</h1>" },
  { status: 302, body: "", headers: { location: "/sign-in" } },
  { status: 404, body: { error: "no upstream", code: "no_route" } },
  { status: 401, body: { error: "who are you?", code: "unauthorized" } },
];

/**
 * A bad network in front of one Worker, usable as its address or as `HTTP_PROXY`. `seen` has each
 * request's target, and `written` each `Runwarden-Written` header. `refuse(body)` may give a status
 * and a body to answer with instead. Each connection is cut once it has carried `cutAfterBytes`.
 */
export async function startProxy(t, worker, { webSockets = true, refuse, cutAfterBytes } = {}) {
  const upstream = { host: "127.0.0.1", port: Number(new URL(worker.url).port) };
  const sockets = new Set();
  const links = new Map();
  const note = ({ url, headers }) => {
    proxy.seen.push(url);
    if (headers["runwarden-written"]) proxy.written.push(Number(headers["runwarden-written"]));
  };
  const pathOf = ({ url }) => url.replace(/^http:\/\/[^/]*/, "");
  const server = createServer(async (request, response) => {
    note(request);
    const body = await request.toArray().then(Buffer.concat, () => null);
    if (!body) return response.destroy();
    const refusal = proxy.refusal ?? refuse?.(String(body));
    if (refusal) {
      proxy.refused.push(request.url);
      const text = typeof refusal.body === "string" ? refusal.body : JSON.stringify(refusal.body);
      return response.writeHead(refusal.status, refusal.headers).end(text);
    }
    const { method, headers } = request;
    const onward = httpRequest({
      ...upstream,
      method,
      headers,
      path: pathOf(request),
      agent: false,
    });
    onward.on("response", (reply) => {
      reply.on("error", () => response.destroy());
      reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    });
    onward.on("error", () => response.destroy()).end(body);
    response.on("close", () => onward.destroy());
  });
  server.on("connection", (socket) => {
    if (proxy.down) return socket.destroy();
    sockets.add(socket.on("close", () => sockets.delete(socket)));
    if (cutAfterBytes)
      socket.on("data", () => socket.bytesRead > cutAfterBytes && socket.destroy());
  });
  server.on("upgrade", (request, socket) => {
    note(request);
    socket.on("error", () => {});
    if (!proxy.webSockets || proxy.refusal) {
      return socket.end("HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
    }
    const onward = connect(upstream).on("error", () => socket.destroy());
    const headers = Object.entries(request.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    onward.write(`GET ${pathOf(request)} HTTP/1.1\r\n${headers.join("")}\r\n`);
    socket.on("close", () => onward.destroy());
    socket.pipe(onward).pipe(socket);
    links.set(onward, socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const proxy = {
    url: `http://127.0.0.1:${server.address().port}`,
    seen: [],
    written: [],
    refused: [],
    down: false,
    webSockets,
    /**
     * Plays a gateway that is down. It cuts every connection, and gives each of `refusals` in turn
     * until it has refused a request whose target matches `route`.
     */
    async failWith(refusals, route) {
      for (const socket of sockets) socket.destroy();
      for (const refusal of refusals) {
        proxy.refusal = refusal;
        proxy.refused.length = 0;
        await until(() => proxy.refused.some((target) => route.test(target)), { interval: 10 });
      }
      proxy.refusal = undefined;
    },
    /** Cuts every connection, and takes no more until `down` is cleared. */
    cut() {
      proxy.down = true;
      for (const socket of sockets) socket.destroy();
    },
    /** The open WebSockets go on carrying requests, and lose every reply. */
    mute() {
      for (const link of links.keys()) link.unpipe().resume();
    },
    /** The open WebSockets carry nothing more, and stay open. */
    forget() {
      for (const end of [...links].flat()) end.unpipe().resume();
    },
  };
  t.after(() => {
    proxy.cut();
    server.close();
  });
  return proxy;
}
