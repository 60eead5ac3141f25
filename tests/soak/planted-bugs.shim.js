// Sits in front of the built Worker and gives it bugs, for the checker to find.

import Entry from "./index.js";

export { RunCoordinator, RunIndex } from "./index.js";

const WATCHDOG_BUGS = {
  // Quiet is taken for dead, even inside a tool call.
  healthy: ({ stall }) => ({ tool: stall }),
  // No clock runs.
  killed: () => ({ heartbeat: "none", stall: "none", tool: "none" }),
};

/** An agent is handed its messages twice, and the app is told that none was lost. */
async function misreport(route, response) {
  if (!response.ok) return response;
  const page = await response.json();
  if (route === "_agent") page.messages.push(...page.messages);
  for (const message of page.messages) {
    if (message.state === "undelivered") message.state = "delivered";
  }
  return Response.json(page);
}

/** The coordinator does not hear that an agent has files to hand in, and so does not wait. */
function withoutCollect(request) {
  const headers = new Headers(request.headers);
  if (headers.get("runwarden-can") === "collect") headers.delete("runwarden-can");
  return new Request(request, { headers });
}

export default {
  async fetch(original, env, context) {
    const serve = (...args) => new Entry(context, env).fetch(new Request(...args));
    const request = withoutCollect(original);
    const url = new URL(request.url);
    const [, route, runId, part, name] = url.pathname.split("/");
    if (request.method === "GET" && part === "messages") {
      return misreport(route, await serve(request));
    }
    if (part === "artifacts" && name) {
      // A file comes back without its first byte.
      return new Response((await (await serve(request)).arrayBuffer()).slice(1));
    }
    if (request.method !== "POST" || (route === "runs" && runId)) return serve(request);
    const headers = new Headers(request.headers);
    headers.delete("content-length");
    let body = await request.text();

    if (route === "runs") {
      const run = JSON.parse(body);
      Object.assign(run.timeouts, WATCHDOG_BUGS[run.metadata.kind]?.(run.timeouts));
      // A run whose sandbox was shut down is not started again.
      if (run.metadata.kind === "interrupted") run.retries = 0;
      body = JSON.stringify(run);
    } else if (route === "_agent") {
      // An event is acknowledged and not stored, and a batch that comes again is stored again.
      body = body.replace(/^.*"soak":2\}$/m, '{"type":"RAW"}');
      if (url.searchParams.has("offset") && body.includes('"soak":10}')) {
        await serve(url, { method: "POST", headers, body });
        url.searchParams.delete("offset");
      }
    } else {
      // The bridge goes when the run ends, and forgets the calls that it has made.
      const app = { headers: { authorization: `Bearer ${env.API_KEY}` } };
      const record = await (await serve(new URL(`/runs/${runId}`, url), app)).json();
      if (record.finishedAt) return new Response("no such run", { status: 404 });
      headers.delete("idempotency-key");
      await (await serve(url, { method: "POST", headers, body })).text();
    }
    return serve(url, { method: "POST", headers, body });
  },
};
