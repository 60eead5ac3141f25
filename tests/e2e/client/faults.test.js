// What the client and the handlers do with replies and requests that no healthy coordinator sends.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BridgeClient, Runwarden, webhookHandler } from "runwarden";
import { Webhook } from "standardwebhooks";
import { SseParser } from "../../../npm/src/tail/sse-parser.ts";
import {
  newSecret,
  respond,
  startReceiver,
  together,
  until,
} from "../coordinator/support/index.js";
import { refusal } from "./support.js";

const SSE = { "content-type": "text/event-stream" };
const entry = (seq) =>
  `id: ${seq}\ndata: ${JSON.stringify({ seq, at: 1, chunk: { type: "X" } })}\n\n`;
const STATUS = 'data: {"type":"status","record":{"status":"completed"}}\n\n';

/** A server that plays one step for each request, and repeats the last. */
async function scripted(t, steps, options) {
  const server = await startReceiver((_, response) => {
    (steps[server.requests.length - 1] ?? steps.at(-1))(response);
  }, t);
  return { requests: server.requests, runwarden: new Runwarden({ url: server.url, ...options }) };
}

const refuse = (status, code, headers) => (response) =>
  respond(response, status, { error: "No", code }, headers);
const healthy = (response) => respond(response, 200, { ok: true });

together("requests", () => {
  test("a gateway's error and a reply that is cut short are retried with the same key", async (t) => {
    const { runwarden, requests } = await scripted(t, [
      (response) => response.writeHead(502).end("<h1>Bad gateway</h1>"),
      (response) => response.writeHead(202).write('{"run', () => response.destroy()),
      (response) => respond(response, 202, { runId: "r" }),
    ]);
    assert.deepEqual(await runwarden.createRun(), { runId: "r" });
    const keys = requests.map(({ headers }) => headers["idempotency-key"]);
    assert.match(keys[0], /^[0-9a-f]{32}$/);
    assert.deepEqual(keys, [keys[0], keys[0], keys[0]]);
  });

  test("Retry-After is obeyed", async (t) => {
    const { runwarden, requests } = await scripted(t, [
      refuse(503, "unavailable", { "retry-after": "1" }),
      healthy,
    ]);
    await runwarden.health();
    assert.ok(requests[1].at - requests[0].at >= 990);
  });

  test("a server that never answers is given up", async (t) => {
    const { runwarden } = await scripted(t, [() => {}], { timeoutMs: 100, retries: 1 });
    assert.match((await refusal(runwarden.health(), 0, "unreachable")).message, /nothing came/);
  });

  test("what a retry would not mend is thrown at once", async (t) => {
    for (const [step, status, code] of [
      [refuse(409, "busy"), 409, "busy"],
      [refuse(503, "not_configured"), 503, "not_configured"],
      [refuse(429, "slow_down", { "retry-after": "3600" }), 429, "slow_down"],
      [(response) => response.end("<h1>Sign in</h1>"), 200, "unexpected_reply"],
      [(response) => response.writeHead(301, { location: "/runs" }).end(), 301, "unexpected_reply"],
    ]) {
      const { runwarden, requests } = await scripted(t, [step, healthy]);
      await refusal(runwarden.createRun(), status, code);
      assert.equal(requests.length, 1);
    }
  });

  test("what cannot be sent is refused with its cause", async (t) => {
    for (const url of [undefined, "", "localhost:8787", "http://a:b@127.0.0.1"]) {
      assert.throws(() => new Runwarden({ url }), /`url`/);
    }
    const { runwarden, requests } = await scripted(t, [healthy], { key: "“key”" });
    await refusal(runwarden.config(), 401, "unauthorized");
    for (const id of [undefined, "", ".", ".."]) {
      assert.throws(() => runwarden.run(id), /A run's id cannot be/);
      await refusal(runwarden.threadMessages(id), 400, "invalid_request");
    }
    assert.deepEqual(requests, []);
  });
});

together("tails", () => {
  test("a clean close, half a message and a silence are all cuts", async (t) => {
    const { runwarden, requests } = await scripted(t, [
      (response) => response.writeHead(200, SSE).end(entry(0)),
      (response) => response.writeHead(200, SSE).end(entry(1) + STATUS.slice(0, -1)),
      (response) => response.writeHead(200, SSE).write(entry(2)),
      (response) => response.writeHead(200, SSE).end(entry(3) + STATUS),
    ]);
    const frames = await Array.fromAsync(runwarden.run("r").tail({ silenceMs: 2000 }));
    assert.deepEqual(
      frames.map(({ seq, type }) => seq ?? type),
      [0, 1, 2, 3, "status"],
    );
    assert.deepEqual(
      requests.map(({ path }) => path.split("=")[1]),
      ["-1", "0", "1", "2"],
    );
    await until(() => requests[2].closed);
  });

  test("a tail that cannot go on throws, and does not end", async (t) => {
    const first = (response) =>
      response.writeHead(200, SSE).end('id: 0\ndata: {"seq":0,"type":"X"}\n\n');
    for (const method of ["tail", "agUi"]) {
      for (const [step, status, code] of [
        [refuse(503, "unavailable"), 503, "unavailable"],
        [refuse(401, "unauthorized"), 401, "unauthorized"],
        [(response) => response.end("<h1>Sign in</h1>"), 200, "unexpected_reply"],
      ]) {
        const { runwarden } = await scripted(t, [first, step]);
        const frames = runwarden.run("r")[method]({ reconnectForMs: 50 });
        await refusal(Array.fromAsync(frames), status, code);
      }
    }
  });

  test("leaving the loop closes the connection", async (t) => {
    const { runwarden, requests } = await scripted(t, [
      (response) => response.writeHead(200, SSE).write(entry(0)),
    ]);
    for await (const _ of runwarden.run("r").tail()) break;
    await until(() => requests[0].closed);
  });

  test("the SSE parser gives whole messages, however the bytes are split or cut", () => {
    let seed = 14;
    const below = (limit) => {
      seed = (seed * 48271) % 2147483647;
      return seed % limit;
    };
    const pick = (items) => items[below(items.length)];
    const line = () =>
      Array.from({ length: below(5) }, () => pick(["é", "😀", ":", " ", "data", "\u2028"])).join(
        "",
      );
    for (let round = 0; round < 2000; round++) {
      const end = pick(["\n", "\r\n", "\r"]);
      const messages = Array.from({ length: 1 + below(4) }, (_, id) => ({
        id: String(id),
        data: Array.from({ length: 1 + below(3) }, line).join("\n"),
      }));
      const texts = messages.map(({ id, data }) => {
        const noise = pick([`:${line()}`, `:${end}`, "retry: 1", "event"]);
        const lines = [noise, `id:${id}`, ...data.split("\n").map((part) => `data: ${part}`)];
        return lines.join(end) + end;
      });
      // The last message lacks its empty line, and is cut at any byte before that too.
      const last = Buffer.from(texts.pop());
      const whole = Buffer.from(texts.map((text) => text + end).join(""));
      const bytes = Buffer.concat([whole, last.subarray(0, below(last.length + 1))]);
      const parser = new SseParser();
      const parsed = [];
      for (let from = 0; from < bytes.length; ) {
        const to = from + below(9);
        parsed.push(...parser.push(bytes.subarray(from, to)));
        from = to;
      }
      assert.deepEqual(parsed, messages.slice(0, -1), JSON.stringify(String(bytes)));
    }
  });
});

test("a tool call that waits for hours outlasts its retries", async (t) => {
  t.mock.timers.enable({ apis: ["Date"] });
  const server = await startReceiver((_, response) => {
    if (server.requests.length > 3) return respond(response, 200, { result: "approved" });
    t.mock.timers.tick(3_600_000);
    response.destroy();
  }, t);
  const bridge = new BridgeClient({ bridgeUrl: `${server.url}/_bridge/r`, retries: 1 });
  assert.deepEqual(await bridge.call("publish"), { result: "approved" });
});

test("a handler lets through only what its own secret signed just now", async () => {
  const secret = newSecret();
  const received = [];
  const handler = webhookHandler({ secret: `${secret}\n` }, (event) => received.push(event));
  const signedBody = '{"type":"run.ended"}';
  const post = async ({ by = secret, at = new Date(), body = signedBody, signed = true }) => {
    const headers = {
      "webhook-id": "w1",
      "webhook-timestamp": String(Math.floor(at / 1000)),
      ...(signed && { "webhook-signature": new Webhook(by).sign("w1", at, signedBody) }),
    };
    return (await handler(new Request("http://127.0.0.1/", { method: "POST", headers, body })))
      .status;
  };
  assert.equal(await post({ by: newSecret() }), 401);
  assert.equal(await post({ at: new Date(Date.now() - 3_600_000) }), 401);
  assert.equal(await post({ body: '{"type":"run.settled"}' }), 401);
  assert.equal(await post({ signed: false }), 401);
  assert.equal(await post({ body: new Uint8Array(32 * 1024 * 1024 + 1) }), 413);
  assert.equal((await handler(new Request("http://127.0.0.1/"))).status, 405);
  assert.deepEqual(received, []);
  assert.equal(await post({}), 204);
  assert.deepEqual(received, [{ type: "run.ended" }]);

  for (const bad of [undefined, "", "whsec_", "not base64!"]) {
    assert.throws(() => webhookHandler({ secret: bad }, () => {}), /`secret` must be/);
  }
});
