// Serves the page and the API from Node. In your own app, your web framework does this.
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, type Server } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { buildSync } from "esbuild";
import { createApi, type Settings } from "./api.ts";

export function createApp(settings: Settings): Server {
  const api = createApi(settings);
  const web = (name: string) => join(import.meta.dirname, "web", name);
  const bundle = buildSync({ entryPoints: [web("app.tsx")], bundle: true, write: false });
  const files = new Map([
    ["/", { type: "text/html", text: readFileSync(web("index.html"), "utf8") }],
    ["/style.css", { type: "text/css", text: readFileSync(web("style.css"), "utf8") }],
    ["/app.js", { type: "text/javascript", text: bundle.outputFiles[0]?.text }],
  ]);

  async function respond(incoming: IncomingMessage): Promise<Response> {
    const url = new URL(`http://app${incoming.url}`);
    if (url.pathname.startsWith("/api/")) {
      const { method, headers } = incoming;
      const body = method === "POST" ? await buffer(incoming) : undefined;
      return api(new Request(url, { method, headers: { cookie: headers.cookie ?? "" }, body }));
    }
    const file = files.get(url.pathname);
    if (!file) return new Response("Not found.", { status: 404 });
    return new Response(file.text, { headers: { "content-type": `${file.type}; charset=utf-8` } });
  }

  return createServer(async (incoming, outgoing) => {
    const response = await respond(incoming).catch((error) => {
      console.error(error);
      return Response.json({ error: "The app failed." }, { status: 500 });
    });
    outgoing.writeHead(response.status, Object.fromEntries(response.headers));
    outgoing.end(await response.text());
  });
}
