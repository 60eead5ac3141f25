import assert from "node:assert/strict";
import { once } from "node:events";
import { it } from "node:test";
import WebSocket from "ws";
import { startWorker, together, until } from "../support/index.js";

const worker = await startWorker();

/** Opens a link, and keeps what each of its frames says of the pace. */
async function link(t, run, headers = { "runwarden-pace": "watched" }) {
  const socket = new WebSocket(`${run.agentUrl.replace("http", "ws")}/link`, "runwarden.v1", {
    headers: { authorization: `Bearer ${run.agentToken}`, ...headers },
  });
  t.after(() => socket.terminate());
  const frames = [];
  socket.on("message", (text) => {
    const { type, unwatched } = JSON.parse(text);
    frames.push(`${type} ${unwatched ? "unwatched" : "watched"}`);
  });
  await once(socket, "message");
  const ask = async () => {
    const count = frames.length;
    socket.send('{"type":"heartbeat"}');
    return until(() => frames.slice(count).find((frame) => frame.startsWith("ack")));
  };
  return { frames, ask };
}

async function socketTail(run) {
  const url = `${worker.url.replace("http", "ws")}${run.path}/stream?token=${run.viewerToken}`;
  const socket = new WebSocket(url);
  await once(socket, "open");
  return socket;
}

together("telling an agent whether anyone watches", () => {
  it("announces a WebSocket at once, and its leaving with a later ack", async (t) => {
    const run = await worker.createRun();
    const { frames, ask } = await link(t, run);
    const tail = await socketTail(run);
    await until(() => frames.length === 2);
    assert.deepEqual(frames, ["state unwatched", "state watched"]);
    assert.equal(await ask(), "ack watched");
    tail.close();
    await until(async () => (await ask()) === "ack unwatched");
  });

  for (const route of ["stream", "ag-ui"]) {
    it(`announces a reader of /${route}`, async (t) => {
      const run = await worker.createRun();
      const { frames } = await link(t, run);
      const reply = await worker.open("GET", `${run.path}/${route}`);
      await until(() => frames.length === 2);
      assert.deepEqual(frames, ["state unwatched", "state watched"]);
      await reply.body.cancel();
    });
  }

  it("says nothing to an agent that has not asked, or whose stall limit is very short", async (t) => {
    const run = await worker.createRun();
    const { frames, ask } = await link(t, run, {});
    const tail = await socketTail(run);
    t.after(() => tail.terminate());
    await ask();
    assert.deepEqual(frames, ["state watched", "ack watched"]);
    const hasty = await link(t, await worker.createRun({ timeouts: { stall: "9s" } }));
    assert.equal(hasty.frames[0], "state watched");
  });
});
