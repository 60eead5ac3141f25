import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertAtLeast,
  assertBridgeWorks,
  assertFails,
  assertRefused,
  check,
  closed,
  controlCloses,
  FINISHED,
  MIB,
  ndjson,
  note,
  notes,
  openLink,
  repeat,
  STARTED,
  startWorker,
  together,
  until,
  warnings,
} from "../support/index.js";

const worker = await startWorker();
const append = (link, events, offset) => link.ask({ type: "append", offset }, ndjson(events));

together("the link", () => {
  it("carries appends, heartbeats and the exit, and answers each in order", async () => {
    const run = await worker.createRun();
    const link = await openLink(run);
    assert.equal(link.socket.protocol, "runwarden.v1");
    const replies = await Promise.all([
      append(link, notes(2), 0),
      append(link, notes(3), 0),
      link.ask({ type: "heartbeat" }),
      append(link, [note(3)]),
      link.ask({ type: "exit", code: 0, offset: 4 }),
    ]);
    assert.deepEqual(
      replies.map(({ type, offset }) => `${type} ${offset}`),
      ["ack 2", "ack 3", "ack 3", "ack 4", "ack 4"],
    );
    assert.partialDeepStrictEqual(link.frames[0], {
      type: "state",
      offset: 0,
      heartbeatMs: 90_000,
    });
    assert.equal((await closed(run)).status, "completed");
    assert.deepEqual((await run.chunks()).slice(0, 4), notes(4));
  });

  it("refuses as HTTP would, and stays open", async () => {
    const run = await activeRun(worker);
    const link = await openLink(run);
    for (const [reply, expected] of [
      [append(link, [note(1)], 5), { status: 409, code: "offset_gap", offset: 1 }],
      [link.ask({ type: "exit", offset: 2 }), { status: 409, code: "offset_gap", offset: 1 }],
      [link.ask({ type: "append" }, "{oops"), { status: 400, code: "invalid_event" }],
      [link.ask({ type: "dance" }), { status: 400, code: "invalid_request" }],
      [link.ask("nonsense"), { status: 400, code: "invalid_request" }],
      [append(link, [note("x".repeat(4 * MIB))]), { status: 413, code: "too_large" }],
    ]) {
      assert.partialDeepStrictEqual(await reply, { type: "error", ...expected });
    }
    assert.equal((await append(link, [note(1)], 1)).offset, 2);
  });

  it("needs an upgrade and its subprotocol", async () => {
    const run = await worker.createRun();
    const plain = worker.request("GET", `/_agent/${run.runId}/link`, { token: run.agentToken });
    await assertRefused(plain, 426, "upgrade_required");
    assert.match((await openLink(run, { protocol: "runwarden.v0" })).body.error, /runwarden\.v1/);
  });

  it("pushes stop and a changed heartbeat limit unasked", async () => {
    const run = await activeRun(worker);
    const link = await openLink(run);
    await run.patch({ timeouts: { heartbeat: "10m" } });
    await link.frame((frame) => frame.heartbeatMs === 600_000);
    await run.cancel({ reason: "Enough" });
    assert.partialDeepStrictEqual(await link.frame((frame) => frame.stop), {
      type: "state",
      phase: "stopping",
      stop: { reason: "Enough", graceMs: 30_000 },
    });
    assert.equal((await (await openLink(run)).frame(Boolean)).stop.reason, "Enough");
  });

  it("pushes the watchdog's stop, and then takes late events", async () => {
    const run = await activeRun(worker, { timeouts: { stall: "1s", warning: "200ms" } });
    const link = await openLink(run);
    assert.equal((await link.frame((frame) => frame.stop)).stop.reason, "stalled");
    await append(link, [note("last words")]);
    assert.equal((await run.record()).lateEvents, 1);
  });

  it("tells a queued agent when its turn has come", async () => {
    const first = await activeRun(worker);
    const link = await openLink(await worker.createRun({ threadId: first.threadId }));
    assert.equal((await link.frame(Boolean)).phase, "queued");
    assert.equal((await append(link, [STARTED])).code, "queued");
    await first.exit();
    await link.frame((frame) => frame.type === "state" && frame.phase !== "queued");
    assert.equal((await append(link, [STARTED])).phase, "active");
  });

  it("counts pings as heartbeats, also across eviction, but an open socket as nothing", async (t) => {
    const own = await startWorker({}, t);
    const timeouts = { heartbeat: "5s", warning: "500ms" };
    const run = await activeRun(own, { timeouts });
    const { updatedAt } = await run.record();
    const link = await openLink(run);
    const ping = () => link.socket.send("ping");
    // The control has a thread of its own, so that no request wakes the object under test.
    const controlIsLost = async () => {
      const control = await activeRun(own, { timeouts });
      await openLink(control);
      await assertFails(control, "agent_lost");
    };
    await repeat(
      ping,
      until(() => link.frames.includes("pong")),
    );
    await repeat(ping, own.evict());
    await repeat(ping, controlIsLost().then(controlIsLost));
    const record = await run.record();
    assert.deepEqual([record.updatedAt, await warnings(run)], [updatedAt, []]);
    assertAtLeast(record.agent.lastSeenAt, updatedAt + 6000);
    await assertFails(run, "agent_lost");
  });

  it("is given a fresh heartbeat window when a restart forgets its pings", async (t) => {
    const own = await startWorker({}, t);
    const run = await activeRun(own, { timeouts: { heartbeat: "90s" } });
    const link = await openLink(run);
    await link.ask({ type: "heartbeat" });
    link.socket.send("ping");
    await until(() => link.frames.includes("pong"));
    await own.kill();
    const killed = Date.now();
    await own.restart();
    const { clocks } = (await run.record()).watchdog;
    assertAtLeast(clocks.find(({ clock }) => clock === "heartbeat").deadline, killed + 90_000);
    assert.equal((await run.heartbeat()).status, "running");
  });

  it("keeps a lingering bridge open with pings, and is closed when its run is deleted", async () => {
    const timeouts = { linger: "5s" };
    const run = await activeRun(worker, { timeouts });
    const link = await openLink(run);
    await append(link, [FINISHED]);
    const ping = () => link.socket.send("ping");
    for (let window = 0; window < 2; window++) await repeat(ping, controlCloses(worker, timeouts));
    await assertBridgeWorks(run);
    await closed(run);
    await check(worker.request("DELETE", run.path));
    await link.ended();
  });

  it("keeps its claim across eviction", async (t) => {
    const own = await startWorker({}, t);
    const run = await own.createRun();
    const link = await openLink(run, { headers: { "runwarden-instance": "first" } });
    await own.evict();
    assert.equal((await append(link, [STARTED], 0)).offset, 1);
    await assertRefused(run.agent("heartbeat"), 409, "claimed");
    await own.evict();
    await run.cancel();
    await link.frame((frame) => frame.stop);
  });

  it("does not take a closed socket for the agent's exit", async () => {
    const run = await activeRun(worker);
    const link = await openLink(run);
    link.socket.close(1000);
    await link.ended();
    const again = await openLink(run);
    assert.partialDeepStrictEqual(await append(again, [note(1)], 1), {
      offset: 2,
      status: "running",
    });
  });
});
