import { respond, startReceiver, startWatched, until } from "./index.js";

/**
 * Starts the Worker of tests/e2e/worker. A run's `metadata` lists, for "fail", "settled" and
 * "call", the order that each attempt gets. "hold" leaves the reply to the test.
 */
export async function startScripted(options, t) {
  const asked = ({ runId }, method) =>
    script.requests.filter(({ path, body }) => path === `/${method}` && body.runId === runId);
  const script = await startReceiver((request, response) => {
    const method = request.path.slice(1);
    const { metadata } = request.body.run ?? request.body;
    const order = metadata[method]?.[asked(request.body, method).length - 1] ?? "proceed";
    request.order = (order) => respond(response, 200, order);
    if (order !== "hold") request.order(order);
  }, t);
  const vars = { SCRIPT_URL: script.url };
  return {
    ...(await startWatched({ build: "tests/e2e/worker/build", vars, ...options }, t)),
    asked,
    attempt: (run, method, count = 1) => until(() => asked(run, method)[count - 1]),
  };
}
