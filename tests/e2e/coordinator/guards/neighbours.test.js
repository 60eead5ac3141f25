// What one client does must not cost another run its verdict or its viewers.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { it } from "node:test";
import {
  activeRun,
  assertFails,
  assertRefused,
  FINISHED,
  MIB,
  note,
  notes,
  openLink,
  sseTail,
  startWorker,
  together,
  unique,
  until,
} from "../support/index.js";

/** Sends the start of a request by hand, and then neither writes nor reads. */
function stuck(t, worker, head, body = "") {
  const socket = connect(new URL(worker.url).port, "127.0.0.1").on("error", () => {});
  t.after(() => socket.destroy());
  socket.write(`${head.join("\r\n")}\r\nhost: test\r\n\r\n${body}`);
  return socket;
}

const upload = (run, bytes) => [
  `POST /_agent/${run.runId}/events?offset=1 HTTP/1.1`,
  `authorization: Bearer ${run.agentToken}`,
  `content-length: ${bytes}`,
];

together("beside a client that is stuck", () => {
  it("a large append is stored, whatever the stuck uploads have declared or sent", async (t) => {
    const worker = await startWorker({}, t);
    const [slow, other] = [await activeRun(worker), await activeRun(worker)];
    for (const sent of [10, 10, 10, 7 * MIB, 7 * MIB]) {
      const socket = stuck(t, worker, upload(slow, 8 * MIB));
      await new Promise((resolve) => socket.write(" ".repeat(sent), resolve));
    }
    const large = [note("x".repeat(3 * MIB)), note("y".repeat(3 * MIB))];
    const stored = () => other.agent("events?offset=1", { body: large });
    assert.equal(await until(async () => (await stored()).body.offset, { timeout: 30_000 }), 3);
  });

  it("an SSE tail gets a large event, though stopped viewers hold the whole budget", async (t) => {
    const worker = await startWorker({}, t);
    const [long, other] = [await activeRun(worker), await activeRun(worker)];
    for (let i = 0; i < 30; i++) await long.append(notes(100).map(() => note("x".repeat(10_000))));
    const large = note("é".repeat(1.2 * MIB));
    await other.append([large, FINISHED]);
    for (let viewer = 0; viewer < 2; viewer++) {
      const head = [
        `GET ${long.path}/stream?token=${long.viewerToken} HTTP/1.1`,
        "upgrade: websocket",
        "connection: Upgrade",
        "sec-websocket-version: 13",
        "sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==",
      ];
      await once(stuck(t, worker, head), "readable");
    }
    const tail = await sseTail(other);
    assert.equal(await tail.ended(), "ended");
    assert.deepEqual(tail.frames[1].chunk, large);
  });
});

together("an agent whose output does not get through", () => {
  const headers = { "runwarden-written": "5" };
  const ways = {
    "says so in a heartbeat": (run) => run.agent("heartbeat", { headers }),
    "says so as it opens the link": (run) => openLink(run, { headers }),
    "has an upload cut off": async (run, t) => {
      const socket = stuck(t, run.api, upload(run, MIB));
      await new Promise((resolve) => socket.end(" ".repeat(MIB / 2), resolve));
      await once(socket.resume(), "close");
    },
  };
  for (const [way, act] of Object.entries(ways)) {
    it(`and that ${way} is lost, not stalled, and may finish`, async (t) => {
      const run = await activeRun(await startWorker({}, t));
      await act(run, t);
      await run.patch({ timeouts: { stall: "1s", warning: "1s" } });
      await assertFails(run, "agent_lost");
      assert.equal((await run.append(note(1))).stop, null);
    });
  }
});

together("the router", () => {
  it("wakes no object for a request that can hold no valid credential", async (t) => {
    const worker = await startWorker({}, t);
    const id = `run_${"0".repeat(40)}`;
    const routes = [
      ...["", "/events", "/stream", "/calls", "/viewer-token"].map((rest) => [
        "GET",
        `/runs/${id}${rest}`,
      ]),
      ["DELETE", `/runs/${id}`],
      ["GET", `/_agent/${id}`],
      ...["_bridge", "tool-exec"].map((route) => ["POST", `/${route}/${id}`]),
    ];
    for (const [method, path] of routes) {
      for (const token of [null, unique(), "rwv_"]) {
        await assertRefused(worker.request(method, path, { token }), 401, "unauthorized");
      }
    }
    assert.deepEqual(worker.objects(), []);
  });

  it("lets no empty filter widen a list", async (t) => {
    const worker = await startWorker({}, t);
    const run = await activeRun(worker);
    const queries = [
      "threadId=",
      "threadId",
      "threadId=a&threadId=",
      "status=",
      "phase=",
      "waiting=",
    ];
    for (const path of [...queries.map((query) => `/runs?${query}`), `${run.path}/calls?state=`]) {
      await assertRefused(worker.request("GET", path), 400, "invalid_request", /is empty/);
    }
  });
});
