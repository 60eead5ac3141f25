// The client and the handlers against the built Worker.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { test } from "node:test";
import { buildSync } from "esbuild";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import {
  AgentClient,
  BridgeClient,
  launchHandler,
  Runwarden,
  toolHandler,
  webhookHandler,
} from "runwarden";
import { startProxy } from "../cli/support/proxy.js";
import {
  FINISHED,
  newSecret,
  note,
  notes,
  PUBLISH,
  ROOT,
  STARTED,
  startReceiver,
  startWorker,
  together,
  unique,
  until,
} from "../coordinator/support/index.js";
import { losingFirstReply, refusal, serving, watch } from "./support.js";

const secrets = {
  RUNNER_SECRET: newSecret(),
  TOOLS_SECRET: newSecret(),
  WEBHOOK_SECRET: newSecret(),
};
const launches = [];
const webhooks = [];
const tools = {
  shout: ({ args }) => args.text.toUpperCase(),
  nothing: () => {},
  broken: () => Promise.reject(new Error("The branch is protected")),
  later: () => new Response(null, { status: 202 }),
};
const handlers = {
  RUNNER: launchHandler({ secret: secrets.RUNNER_SECRET }, (launch) => {
    launches.push(launch);
    if (launch.metadata.refuse) return new Response("No such image", { status: 400 });
  }),
  TOOLS: toolHandler({ secret: secrets.TOOLS_SECRET }, tools),
  WEBHOOK: webhookHandler({ secret: secrets.WEBHOOK_SECRET }, (event, { id }) => {
    const isRepeat = webhooks.some((earlier) => earlier.id === id);
    webhooks.push({ id, ...event });
    if (event.data.run.metadata.flaky && !isRepeat) throw new Error("The database is down");
  }),
};
const vars = { ...secrets };
for (const [name, handler] of Object.entries(handlers)) {
  vars[`${name}_URL`] = (await startReceiver(serving(handler))).url;
}
const worker = await startWorker({ vars });
const connect = (options) => new Runwarden({ url: worker.url, key: worker.key, ...options });
const runwarden = connect();

async function start(body, agentOptions) {
  const created = await runwarden.createRun({ launch: false, tools: [PUBLISH], ...body });
  const agent = new AgentClient({ ...created, ...agentOptions });
  return { created, agent, run: runwarden.run(created.runId), bridge: new BridgeClient(created) };
}

const firstCall = (run, state) => until(async () => (await run.calls({ state })).calls[0]);
const outline = (frames) => frames.map((frame) => frame.seq ?? frame.record.status);
const say = (delta) => ({ type: "TEXT_MESSAGE_CHUNK", messageId: "m", delta });

together("routes", () => {
  test("the app creates, lists, changes, cancels and deletes a run", async () => {
    const threadId = `Zoë's thread/${unique()}?a=1#b %2F`;
    const owner = `customer & ${unique()}`;
    const messages = [{ id: "u1", role: "user", content: "Fix the build" }];
    const { run, created } = await start({ threadId, owner, messages });
    const ids = async (filter) => (await runwarden.listRuns(filter)).runs.map((r) => r.runId);
    assert.deepEqual(await ids({ threadId, cursor: undefined }), [run.runId]);
    await until(async () => (await ids({ owner })).includes(run.runId));
    await refusal(runwarden.listRuns({ owner: undefined }), 400, "invalid_request");
    await refusal(runwarden.listRuns({ threadId: null }), 400, "invalid_request");
    const history = await runwarden.threadMessages(threadId);
    assert.deepEqual(history.messages, [{ ...messages[0], runId: run.runId }]);
    assert.equal(history.activeRunId, run.runId);

    assert.equal((await run.patch({ timeouts: { stall: "20m" } })).timeouts.stall, "20m");
    assert.equal(await run.viewerToken(), created.viewerToken);
    const viewer = connect({ url: ` ${worker.url}/ `, key: `${created.viewerToken}\n` }).run(
      run.runId,
    );
    assert.equal((await viewer.record()).threadId, threadId);
    await refusal(viewer.cancel(), 401, "unauthorized");
    await refusal(run.delete(), 409, "not_settled");
    assert.equal((await run.cancel({ force: true })).status, "aborted");
    await until(() =>
      run.delete().then(
        () => true,
        (error) => assert.equal(error.code, "not_settled"),
      ),
    );
    await refusal(run.delete(), 404, "not_found");
    await refusal(run.tail().next(), 404, "not_found");
    await refusal(run.tail({ webSocket: true }).next(), 404, "not_found");

    assert.deepEqual(await runwarden.health(), { ok: true });
    assert.equal((await runwarden.config()).files, true);
    assert.match((await runwarden.openApi()).openapi, /^3\.1/);
  });

  test("an agent reads its assignment, secrets and messages, asks, and opens its link", async () => {
    const can = ["message", "secrets"];
    const { run, agent } = await start(
      { secrets: { TOKEN: "a-long-secret" } },
      { instance: "one", can },
    );
    assert.equal((await agent.heartbeat({ written: 0 })).phase, "active");
    assert.deepEqual((await agent.assignment()).secrets, ["TOKEN"]);
    assert.deepEqual(await agent.secrets(), { secrets: { TOKEN: "a-long-secret" } });
    const gap = await refusal(agent.append([STARTED], { offset: 3 }), 409, "offset_gap");
    assert.equal(gap.offset, 0);

    const { messageId } = await run.send({ content: "Use tabs" });
    assert.equal((await agent.inbox({ after: 0 })).messages[0].messageId, messageId);

    const ask = async (idempotencyKey) =>
      (await agent.ask({ type: "permission", name: "Bash" }, { idempotencyKey })).call;
    await run.approve((await ask("a")).callId);
    assert.equal((await ask("a")).state, "done");
    await run.deny((await ask("b")).callId, "Not on Fridays");
    assert.match((await ask("b")).error, /Not on Fridays/);
    assert.equal((await agent.withdraw((await ask("c")).callId)).state, "failed");

    const { url, ...options } = agent.link();
    const link = new WebSocket(url, options);
    assert.equal(JSON.parse((await once(link, "message"))[0].data).type, "state");
    link.close();
  });

  test("files go up and come back, whatever their names", async () => {
    const { run, agent } = await start({}, { instance: "one" });
    await agent.heartbeat();
    const bytes = new TextEncoder().encode("0123456789");
    const sha256 = createHash("sha256").update(bytes).digest("hex");
    const name = "out/résumé #1 50%?.txt";
    for (const upload of [{ type: "artifact", name }, { type: "checkpoint" }]) {
      const { uploadId } = await agent.startUpload({ ...upload, size: bytes.length });
      await agent.uploadPart(uploadId, 1, bytes);
      assert.equal((await agent.finishUpload(uploadId, { sha256 })).done, true);
    }
    assert.equal((await run.artifacts()).artifacts[0].name, name);
    assert.equal(await (await run.download(name)).text(), "0123456789");
    assert.equal(await (await run.download(name, { range: "bytes=7-" })).text(), "789");
    await refusal(run.download("../viewer-token"), 400, "invalid_request");
    const [{ checkpointId }] = (await agent.checkpoints()).checkpoints;
    assert.equal(await (await agent.downloadCheckpoint(checkpointId)).text(), "0123456789");
  });

  test("a RunAgentInput starts a run, whose stream can be taken up after any event", async () => {
    const input = { threadId: unique(), runId: "mine" };
    const seen = watch(() => runwarden.agUi(input));
    const launch = await until(() => launches.find(({ threadId }) => threadId === input.threadId));
    await new AgentClient(launch).append([say("a"), say("b"), FINISHED]);
    await seen.done;
    assert.equal(seen.frames.map(({ event }) => event.delta ?? "").join(""), "ab");
    for (const [index, { id }] of seen.frames.entries()) {
      const rest = await Array.fromAsync(runwarden.agUi(input, { lastEventId: id }));
      assert.deepEqual(rest, seen.frames.slice(index + 1));
    }
  });
});

together("a lost reply", () => {
  test("makes no second run, message or deletion", async () => {
    const threadId = unique();
    const lossy = losingFirstReply();
    const { runId } = await connect(lossy).createRun({ threadId, launch: false });
    assert.equal(lossy.requests.length, 2);
    assert.equal((await runwarden.listRuns({ threadId })).runs.length, 1);

    const run = () => connect(losingFirstReply()).run(runId);
    await run().send({ content: "once" });
    for (const _ of [1, 2]) await run().send({ content: "keyed" }, { idempotencyKey: "注文 1\n" });
    const { messages } = await runwarden.run(runId).messages();
    assert.deepEqual(
      messages.map(({ content }) => content),
      ["once", "keyed"],
    );
    await run().cancel({ force: true });
    await until(() =>
      run()
        .delete()
        .then(
          () => true,
          (error) => assert.equal(error.code, "not_settled"),
        ),
    );
    await refusal(runwarden.run(runId).record(), 404, "not_found");
  });

  test("is not retried for an extension, which would then count twice", async () => {
    const { run } = await start({ timeouts: { run: "1h" } });
    const extend = { by: "15m", limit: "run" };
    await refusal(connect(losingFirstReply()).run(run.runId).patch({ extend }), 0, "unreachable");
    assert.equal((await run.record()).timeouts.run, "75m");
  });

  test("is not retried for an answer, or for an append without an offset", async () => {
    const { run, created, bridge } = await start();
    const agent = () => new AgentClient({ ...created, ...losingFirstReply() });
    await agent().append([note(0)], { offset: 0 });
    await refusal(agent().append([note(1)]), 0, "unreachable");
    assert.deepEqual(
      (await run.events()).events.map(({ chunk }) => chunk),
      notes(2),
    );

    const result = bridge.call("publish");
    const { callId } = await firstCall(run, "pending");
    await refusal(
      connect(losingFirstReply()).run(run.runId).answer(callId, { result: 7 }),
      0,
      "unreachable",
    );
    assert.deepEqual(await result, { result: 7 });
  });
});

together("handlers", () => {
  test("tools give results, errors and late answers", async () => {
    const names = [...Object.keys(tools), "constructor"];
    const { run, bridge } = await start({ tools: names.map((name) => ({ name })) });
    assert.deepEqual(await bridge.call("shout", { text: "héllo" }), { result: "HÉLLO" });
    assert.deepEqual(await bridge.call("nothing"), { result: null });
    assert.match(
      (await refusal(bridge.call("broken"), 422, "tool_failed")).message,
      /is protected/,
    );
    assert.match(
      (await refusal(bridge.call("constructor"), 422, "tool_failed")).message,
      /no tool named/,
    );
    const result = bridge.call("later");
    await run.answer((await firstCall(run, "pending")).callId, { result: "done" });
    assert.deepEqual(await result, { result: "done" });

    const listed = await (await bridge.mcp({ jsonrpc: "2.0", id: 1, method: "tools/list" })).json();
    assert.deepEqual(listed.result.tools.map(({ name }) => name).sort(), names.sort());
  });

  test("a launch can be refused, and a webhook whose handler throws comes again", async () => {
    const { runId } = await runwarden.createRun({ metadata: { refuse: true, flaky: true } });
    const ended = () =>
      webhooks.filter(({ type, data }) => type === "run.ended" && data.run.runId === runId);
    await until(() => ended().length === 2);
    assert.equal(ended()[0].id, ended()[1].id);
    assert.match(ended()[0].data.run.error.message, /No such image/);
  });
});

together("tails", () => {
  test("a WebSocket that goes silent is replaced", async (t) => {
    const { run, agent } = await start();
    const proxy = await startProxy(t, worker);
    const far = connect({ url: proxy.url }).run(run.runId);
    const seen = watch((onState) => far.tail({ webSocket: true, silenceMs: 1500, onState }));
    await until(() => seen.states.at(-1) === "live");
    proxy.forget();
    await agent.append([note(0), FINISHED]);
    await seen.done;
    assert.deepEqual(outline(seen.frames), [0, 1, "completed"]);
    assert.ok(seen.states.includes("reconnecting"));
  });

  for (const webSocket of [false, true]) {
    test(`lastSeq, late and abort work with webSocket: ${webSocket}`, async () => {
      const { run, agent } = await start();
      await agent.append([note(0), FINISHED, note(2)]);
      assert.deepEqual(outline(await Array.fromAsync(run.tail({ webSocket, lastSeq: 1 }))), [
        "completed",
      ]);
      const stop = new AbortController();
      const late = watch(() => run.tail({ webSocket, lastSeq: 0, late: true }));
      const left = watch((onState) =>
        run.tail({ webSocket, late: true, onState, signal: stop.signal }),
      );
      await until(() => left.frames.length === 3 && left.states.includes("live"));
      stop.abort(new Error("Left the page"));
      await assert.rejects(left.done, /Left the page/);
      await agent.exit({ code: 0 });
      await late.done;
      assert.deepEqual(outline(late.frames), [1, 2, "completed"]);
    });
  }

  test("the client works inside a Worker, through a service binding", async (t) => {
    const entryPoints = [`${ROOT}/tests/e2e/client/app-worker.js`];
    const [{ text }] = buildSync({
      entryPoints,
      bundle: true,
      format: "esm",
      write: false,
    }).outputFiles;
    const app = new Miniflare(
      convertV4MiniflareOptions({
        modules: true,
        script: text,
        compatibilityDate: "2026-12-01",
        bindings: { URL: worker.url, KEY: worker.key },
        serviceBindings: {
          RUNWARDEN: { external: { address: new URL(worker.url).host, http: {} } },
        },
        cf: false,
        telemetry: { enabled: false },
      }),
    );
    t.after(() => app.dispose());
    const reply = await app.dispatchFetch("http://127.0.0.1/");
    assert.equal(await reply.text(), "0 1 completed, 0 1 completed");
  });
});

test("tails, requests and a waiting call all carry on through kill -9", async (t) => {
  const { signal } = t;
  const { run, agent, created } = await start();
  const { viewerToken } = created;
  const viewer = connect({ key: viewerToken }).run(run.runId);
  const tails = [
    watch((onState) => run.tail({ onState, signal })),
    watch((onState) => viewer.tail({ webSocket: true, viewerToken, onState, signal })),
    watch((onState) => viewer.agUi({ onState, signal })),
  ];
  await agent.append([STARTED, say("one ")], { offset: 0 });
  const result = new BridgeClient({ ...created, retries: 30 }).call("publish");
  const { callId } = await firstCall(run, "pending");
  await until(() =>
    tails.every(({ frames, states }) => frames.length >= 3 && states.includes("live")),
  );

  await worker.kill();
  await until(() => tails.every(({ states }) => states.at(-1) === "reconnecting"));
  const appended = new AgentClient({ ...created, retries: 30 }).append([say("two ")], {
    offset: 2,
  });
  await worker.restart();
  await appended;
  await run.answer(callId, { result: "published" });
  assert.deepEqual(await result, { result: "published" });
  assert.equal((await run.calls()).calls.length, 1);
  await agent.append([say("three"), FINISHED], { offset: 3 });
  await Promise.all(tails.map(({ done }) => done));

  const { events } = await run.events();
  for (const { frames } of tails.slice(0, 2)) {
    assert.deepEqual(frames.slice(0, -1), events);
    assert.equal(frames.at(-1).record.status, "completed");
  }
  assert.deepEqual(tails[2].frames, await Array.fromAsync(run.agUi()));
  assert.equal(tails[2].frames.map(({ event }) => event.delta ?? "").join(""), "one two three");
});
