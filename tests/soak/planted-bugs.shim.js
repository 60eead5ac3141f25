// Sits in front of the built Worker and gives it bugs, for the checker to find.

import Entry from "./index.js";

export { RunCoordinator, RunIndex } from "./index.js";

const WATCHDOG_BUGS = {
  // Quiet is taken for dead, even inside a tool call.
  healthy: ({ stall }) => ({ tool: stall }),
  // No clock runs.
  killed: () => ({ heartbeat: "none", stall: "none", tool: "none" }),
  wedged: () => ({}),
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

export default {
  async fetch(request, env, context) {
    const serve = (...args) => new Entry(context, env).fetch(new Request(...args));
    const url = new URL(request.url);
    const [, route, runId, part] = url.pathname.split("/");
    if (request.method === "GET" && part === "messages") {
      return misreport(route, await serve(request));
    }
    if (request.method !== "POST" || (route === "runs" && runId)) return serve(request);
    const headers = new Headers(request.headers);
    headers.delete("content-length");
    let body = await request.text();

    if (route === "runs") {
      const run = JSON.parse(body);
      Object.assign(run.timeouts, WATCHDOG_BUGS[run.metadata.kind](run.timeouts));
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
