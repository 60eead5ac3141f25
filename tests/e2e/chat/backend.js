// A user's backend, as docs/chat.md describes it. The thread is in the path: /FORMAT/THREAD/….
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { Runwarden } from "runwarden";
import { aiChat } from "runwarden/ai";
import { tanstackChat } from "runwarden/tanstack";
import { startReceiver } from "../coordinator/support/index.js";

/** What the backend chooses for every run. */
const RUN = { owner: "acme", retries: 1 };

export async function startBackend(worker) {
  const runwarden = new Runwarden({ url: worker.url, key: worker.key });

  async function agUi(request, threadId) {
    if (request.method === "GET") return Response.json(await runwarden.threadMessages(threadId));
    const { runId, messages } = await request.json();
    const body = { threadId, runId, messages: messages.slice(-1) };
    const reply = await worker.open("POST", "/ag-ui", { body, signal: request.signal });
    const headers = { "content-type": reply.headers.get("content-type") };
    return new Response(reply.body, { status: reply.status, headers });
  }

  function route(request) {
    const { pathname, searchParams } = new URL(request.url);
    const [, format, threadId, ...rest] = pathname.split("/");
    if (format === "ag-ui") return agUi(request, threadId);
    const chat = { ai: aiChat, tanstack: tanstackChat }[format](runwarden, threadId);
    if (rest.at(-1) === "stop") return chat.stop(request);
    if (request.method === "POST") return chat.send(request, RUN);
    const resumes = rest.at(-1) === "stream" || searchParams.has("runId");
    return resumes ? chat.resume(request) : chat.history(request);
  }

  const streams = new Map();
  const server = await startReceiver(async ({ method, path, headers, text }, response) => {
    const gone = new AbortController();
    streams.set(response, path);
    response.once("close", () => {
      streams.delete(response);
      gone.abort();
    });
    try {
      const init = { method, headers, body: text || undefined, signal: gone.signal };
      const reply = await route(new Request(server.url + path, init));
      response.writeHead(reply.status, Object.fromEntries(reply.headers));
      await pipeline(Readable.from(reply.body ?? []), response);
    } catch {
      // A server has no other way to pass on a body's failure.
      response.destroy();
    }
  });

  /** Breaks the connections between a thread's browsers and the backend. */
  function cut(threadId) {
    for (const [response, path] of streams) if (path.includes(threadId)) response.destroy();
  }
  return { url: server.url, requests: server.requests, cut };
}
