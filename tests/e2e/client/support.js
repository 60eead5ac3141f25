import assert from "node:assert/strict";
import { RunwardenError } from "runwarden";

/** Checks that `pending` fails with this status and code, and gives the error. */
export async function refusal(pending, status, code) {
  const error = await pending.then(
    (value) => assert.fail(`It gave ${JSON.stringify(value)}`),
    (thrown) => thrown,
  );
  assert.ok(error instanceof RunwardenError, error);
  assert.deepEqual([error.status, error.code], [status, code], error.message);
  return error;
}

/** A `fetch` that delivers every request, and loses the reply to the first. */
export function losingFirstReply() {
  const requests = [];
  const lossy = async (url, init) => {
    requests.push(init);
    const reply = await fetch(url, init);
    if (requests.length > 1) return reply;
    await reply.arrayBuffer();
    throw new TypeError("fetch failed");
  };
  return { fetch: lossy, requests };
}

/** Reads a tail in the background. `start` is given the `onState` option. */
export function watch(start) {
  const seen = { frames: [], states: [] };
  seen.done = (async () => {
    for await (const frame of start((state) => seen.states.push(state))) seen.frames.push(frame);
  })();
  seen.done.catch(() => {});
  return seen;
}

/** Serves a handler from a `Receiver`. */
export const serving = (handler) => async (received, response) => {
  const { method, headers, text } = received;
  const request = new Request("http://127.0.0.1/", { method, headers, body: text });
  const reply = await handler(request).catch(() => new Response(null, { status: 500 }));
  response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(await reply.text());
};
