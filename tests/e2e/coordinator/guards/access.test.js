import assert from "node:assert/strict";
import { it } from "node:test";
import {
  API_KEY,
  activeRun,
  assertRefused,
  assertStoresNothing,
  note,
  openLink,
  openSocket,
  postMcp,
  responseOf,
  rpc,
  settledRun,
  startWorker,
  together,
} from "../support/index.js";

const worker = await startWorker({ vars: { ALLOWED_ORIGINS: "https://app.test, https://b.test" } });

const routes = (id) => [
  ["GET", `/runs/${id}`, ["app", "viewer"]],
  ["GET", `/runs/${id}/events`, ["app", "viewer"]],
  ["GET", `/runs/${id}/stream`, ["app", "viewer"]],
  ["GET", `/runs/${id}/calls`, ["app", "viewer"]],
  ["GET", `/runs/${id}/viewer-token`, ["app"]],
  ["PATCH", `/runs/${id}`, ["app"], {}],
  ["POST", `/runs/${id}/calls/c1`, ["app"], { result: 1 }],
  ["POST", `/runs/${id}/cancel`, ["app"], {}],
  ["DELETE", `/runs/${id}`, ["app"]],
  ["GET", `/_agent/${id}`, ["agent"]],
  ["POST", `/_agent/${id}/events`, ["agent"], note(1)],
  ["POST", `/_agent/${id}/heartbeat`, ["agent"]],
  ["POST", `/_agent/${id}/exit`, ["agent"], {}],
  ["POST", `/_bridge/${id}`, ["bridge"], rpc("ping")],
  ["POST", `/tool-exec/${id}`, ["bridge"], { name: "absent", args: {} }],
];
const APP_ROUTES = [
  ["POST", "/runs", ["app"], {}],
  ["GET", "/runs", ["app"]],
  ["GET", "/config", ["app"]],
  ["POST", "/ag-ui", ["app"], { threadId: "t", runId: "r", messages: [] }],
];
const tokensOf = (run) => ({
  app: API_KEY,
  viewer: run.viewerToken,
  agent: run.agentToken,
  bridge: run.bridgeToken,
});

together("access", () => {
  it("refuses every route to every other role, and changes nothing", async () => {
    const [run, other] = [await activeRun(worker), await activeRun(worker)];
    const sibling = await activeRun(worker, { threadId: run.threadId, ifBusy: "parallel" });
    const before = await run.record();
    const tokens = [
      ...Object.entries(tokensOf(run)),
      ...[other, sibling].flatMap((r) =>
        Object.values(tokensOf(r))
          .slice(1)
          .map((t) => ["other", t]),
      ),
      ["none", null],
      ["cut", API_KEY.slice(0, -1)],
      ["longer", `${run.agentToken}x`],
    ];
    for (const [method, path, roles, body] of [...routes(run.runId), ...APP_ROUTES]) {
      for (const [role, token] of tokens.filter(([role]) => !roles.includes(role))) {
        const reply = await worker.request(method, path, { token, body });
        assert.equal(reply.status, 401, `${role}: ${method} ${path}`);
      }
    }
    assert.equal((await openLink(run, { token: API_KEY })).status, 401);
    assert.deepEqual(await run.record(), before);
  });

  it("opens every route to its own role", async () => {
    const run = await settledRun(worker);
    for (const [method, path, roles, body] of routes(run.runId).filter(([m]) => m !== "DELETE")) {
      for (const role of roles) {
        const { status } = await worker.request(method, path, { token: tokensOf(run)[role], body });
        assert.ok(status !== 401 && status < 500, `${role}: ${method} ${path} gave ${status}`);
      }
    }
  });

  it("takes only the viewer token from the query", async () => {
    const run = await activeRun(worker);
    const ask = (method, path, token) =>
      worker.request(method, `${path}?token=${token}`, { token: null, body: undefined });
    assert.equal((await ask("GET", run.path, run.viewerToken)).body.runId, run.runId);
    await assertRefused(ask("GET", run.path, API_KEY), 401, "unauthorized");
    await assertRefused(ask("GET", `/_agent/${run.runId}`, run.agentToken), 401, "unauthorized");
    assert.equal((await ask("POST", `/_bridge/${run.runId}`, run.bridgeToken)).status, 401);
    assert.deepEqual(await worker.get(`${run.path}/viewer-token`), {
      viewerToken: run.viewerToken,
    });
  });

  it("answers an unknown run with 404 to the app and 401 to the rest, storing nothing", async (t) => {
    const empty = await startWorker({}, t);
    const stranger = await activeRun(worker);
    for (const id of [stranger.runId, "nonsense", "%00%ff", "x".repeat(2000)]) {
      for (const [method, path, roles, body] of routes(id)) {
        for (const role of roles) {
          const reply = await empty.request(method, path, {
            token: tokensOf(stranger)[role],
            body,
          });
          assert.equal(reply.status, role === "app" ? 404 : 401, `${role}: ${method} ${path}`);
        }
      }
    }
    assert.deepEqual((await empty.get("/runs?threadId=absent")).runs, []);
    await assertStoresNothing(empty);
  });

  it("keeps run tokens working through key rotation, and with no key at all", async (t) => {
    const own = await startWorker({}, t);
    const run = await activeRun(own);
    const status = async (token) => (await own.request("GET", run.path, { token })).status;
    await own.restart({ vars: { API_KEY: `new-key, ${API_KEY}` } });
    assert.deepEqual([await status("new-key"), await status(API_KEY)], [200, 200]);
    await own.restart({ vars: { API_KEY: "new-key," } });
    assert.deepEqual([await status(API_KEY), await status("")], [401, 401]);
    await own.restart({ vars: { API_KEY: undefined } });
    for (const [method, path, , body] of APP_ROUTES) {
      const reply = own.request(method, path, { body });
      await assertRefused(reply, 503, "not_configured", /wrangler secret put API_KEY/);
    }
    assert.equal(await status(run.viewerToken), 200);
    assert.equal((await run.append(note(1))).offset, 2);
    assert.deepEqual((await responseOf(postMcp(run, rpc("ping")))).result, {});
  });

  it("opens only the app's and viewer's routes under AUTH = \"none\"", async (t) => {
    const open = await startWorker({ vars: { API_KEY: undefined, AUTH: "none" } }, t);
    const run = await open.createRun({}, { token: null });
    await run.cancel({ force: true });
    for (const [method, path, roles, body] of routes(run.runId).filter(([m]) => m !== "DELETE")) {
      const reply = await open.request(method, path, { token: null, body });
      assert.equal(reply.status === 401, !roles.includes("app"), `${method} ${path}`);
    }
  });

  it("shows anyone its health and its description", async () => {
    assert.equal((await worker.request("GET", "/health", { token: null })).status, 200);
    const { body } = await worker.request("GET", "/openapi.json", { token: null });
    assert.ok(body.paths["/runs"].post);
  });

  it("answers a WebSocket upgrade on a route that has none without an error of its own", async () => {
    const run = await activeRun(worker);
    for (const path of ["/health", "/runs", run.path, `${run.path}/events`]) {
      const { status } = await openSocket(worker, path, { token: API_KEY });
      assert.ok(status !== 101 && status < 500, `${path}: ${status}`);
    }
  });

  it("answers an unknown path or method with an error in JSON", async () => {
    await assertRefused(worker.request("GET", "/nowhere"), 404, "not_found");
    const reply = await assertRefused(worker.request("PUT", "/runs"), 405, "method_not_allowed");
    assert.match(reply.headers.get("allow"), /POST/);
  });
});

together("CORS", () => {
  const allowed = (reply) => reply.headers.get("access-control-allow-origin");
  const from = (origin, headers) => ({ headers: { origin, ...headers } });

  it("lets a listed origin send the API's headers and methods", async () => {
    const run = await worker.createRun();
    const headers = ["authorization", "content-type", "idempotency-key", "last-event-id"];
    const reply = await worker.request("OPTIONS", run.path, {
      token: null,
      ...from("https://b.test", {
        "access-control-request-method": "PATCH",
        "access-control-request-headers": headers.join(","),
      }),
    });
    assert.ok(reply.status < 300);
    assert.equal(allowed(reply), "https://b.test");
    assert.match(reply.headers.get("access-control-allow-methods"), /PATCH/);
    for (const header of headers) {
      assert.match(reply.headers.get("access-control-allow-headers"), new RegExp(header, "i"));
    }
  });

  it("lets a listed origin read replies, errors, streams and the run's id", async () => {
    const run = await settledRun(worker);
    for (const path of [run.path, `${run.path}/stream`, "/runs/absent"]) {
      const reply = await worker.request("GET", path, from("https://app.test"));
      assert.equal(allowed(reply), "https://app.test", path);
      assert.match(reply.headers.get("vary"), /origin/i);
      assert.match(reply.headers.get("access-control-expose-headers"), /runwarden-run-id/i);
    }
    const headers = { origin: "https://app.test" };
    const tail = await openSocket(worker, `${run.path}/stream?token=${run.viewerToken}`, {
      headers,
    });
    assert.equal(await tail.ended(), 1000);
  });

  it("gives no other origin anything", async () => {
    for (const origin of ["https://other.test", "https://app.test.other.test", "null"]) {
      assert.equal(allowed(await worker.request("GET", "/config", from(origin))), null);
      const preflight = from(origin, { "access-control-request-method": "POST" });
      assert.equal(allowed(await worker.request("OPTIONS", "/runs", preflight)), null);
    }
  });
});
