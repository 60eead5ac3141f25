import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import { connect } from "node:net";

/**
 * A bad network in front of one Worker, usable as its address or as `HTTP_PROXY`. `seen` has each
 * request's target. `refuse(request)` may give a status and body to answer with instead.
 */
export async function startProxy(t, worker, { webSockets = true, refuse } = {}) {
  const upstream = { host: "127.0.0.1", port: Number(new URL(worker.url).port) };
  const [sockets, links] = [new Set(), new Map()];
  const pathOf = ({ url }) => url.replace(/^http:\/\/[^/]*/, "");
  const server = createServer(async (request, response) => {
    proxy.seen.push(request.url);
    const body = Buffer.concat(await request.toArray().catch(() => []));
    const refusal = refuse?.(String(body));
    if (refusal) return response.writeHead(refusal.status).end(JSON.stringify(refusal.body));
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
  });
  server.on("upgrade", (request, socket) => {
    proxy.seen.push(request.url);
    socket.on("error", () => {});
    if (!webSockets) return socket.end("HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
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
    down: false,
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
