import assert from "node:assert/strict";
import { it } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import {
  API_KEY,
  assertBridgeWorks,
  assertRefused,
  FINISHED,
  named,
  ndjson,
  note,
  openSocket,
  postMcp,
  Run,
  readSse,
  respond,
  rpc,
  STARTED,
  startReceiver,
  startWorker,
  together,
  unique,
} from "../support/index.js";

const runner = await startReceiver();
const worker = await startWorker({ services: { RUNNER: runner, TOOLS: await startReceiver() } });

const ANSWER = [
  { type: "TEXT_MESSAGE_START", messageId: "m1", role: "assistant" },
  { type: "TEXT_MESSAGE_CONTENT", messageId: "m1", delta: "Hello" },
  { type: "TEXT_MESSAGE_END", messageId: "m1" },
];
const QUESTION = { id: "u1", role: "user", content: "Hi" };
const input = (fields) => ({
  threadId: unique(),
  runId: unique(),
  messages: [QUESTION],
  tools: [],
  context: [],
  state: {},
  forwardedProps: {},
  ...fields,
});
const post = async (body, options) =>
  readSse(await worker.open("POST", "/ag-ui", { body, ...options }));
const agentFor = (threadId) =>
  new HttpAgent({
    url: `${worker.url}/ag-ui`,
    headers: { authorization: `Bearer ${API_KEY}` },
    threadId,
    initialMessages: [QUESTION],
  });
const launchOn = async (threadId) =>
  (await runner.waitFor(({ body }) => body.threadId === threadId)).body;
const runOn = async (threadId) => new Run(worker, await launchOn(threadId));

together("HttpAgent", () => {
  it("completes a run", async () => {
    const agent = agentFor(unique());
    const finished = agent.runAgent();
    await (await runOn(agent.threadId)).append([STARTED, ...ANSWER, { ...FINISHED, result: 42 }]);
    const { result, newMessages } = await finished;
    assert.deepEqual([result, newMessages.map((message) => message.content)], [42, ["Hello"]]);
  });

  it("rejoins from the first event after a disconnect, which does not affect the run", async () => {
    const [threadId, runId] = [unique(), unique()];
    const first = agentFor(threadId);
    const cut = first.runAgent({ runId }, { onTextMessageContentEvent: () => first.abortRun() });
    const run = await runOn(threadId);
    await run.append(ANSWER.slice(0, 2));
    await cut.catch(() => {});
    const finished = agentFor(threadId).runAgent({ runId, forwardedProps: { differs: true } });
    await run.append([ANSWER[2], FINISHED]);
    assert.equal((await finished).newMessages[0].content, "Hello");
    assert.equal((await worker.get(`/runs?threadId=${threadId}`)).runs.length, 1);
  });

  it("sees a failed run as an error", async () => {
    const agent = agentFor(unique());
    const errors = [];
    const ended = agent.runAgent(
      {},
      { onRunErrorEvent: ({ event }) => void errors.push(event.code) },
    );
    const run = await runOn(agent.threadId);
    await run.append(ANSWER.slice(0, 2));
    await run.patch({ timeouts: { stall: "200ms", warning: "200ms" } });
    await ended.catch(() => {});
    assert.deepEqual(errors, ["stalled"]);
  });

  it("accepts a run whose agent exited cleanly with a message and a step open", async () => {
    const agent = agentFor(unique());
    const finished = agent.runAgent();
    const run = await runOn(agent.threadId);
    await run.append([{ type: "STEP_STARTED", stepName: "work" }, ...ANSWER.slice(0, 2)]);
    await run.exit();
    assert.equal((await finished).newMessages[0].content, "Hello");
  });
});

together("/ag-ui", () => {
  it("passes its input on to the runner, names the real run, and has the app answer its tools", async () => {
    const passed = {
      state: { n: 1 },
      context: [{ description: "d", value: "v" }],
      forwardedProps: { model: "m" },
    };
    const parameters = { type: "object", properties: { yes: { type: "boolean" } } };
    const body = input({
      ...passed,
      tools: [{ name: "publish", description: "d", parameters }],
      parentRunId: "p",
    });
    const stream = await post(body);
    const run = await runOn(body.threadId);
    assert.equal(stream.response.headers.get("runwarden-run-id"), run.runId);
    assert.partialDeepStrictEqual(await launchOn(body.threadId), {
      ...passed,
      messages: [QUESTION],
    });
    assert.deepEqual(
      (await postMcp(run, rpc("tools/list"))).body.result.tools[0].inputSchema,
      parameters,
    );
    await assertBridgeWorks(run);
    assert.deepEqual(
      (await named(run, "runwarden.call")).map((event) => event.state),
      ["pending", "done"],
    );
    await run.exit();
    await stream.ended();
  });

  it("sends one RUN_STARTED first and one terminal event last, with the caller's ids", async () => {
    const body = input();
    const stream = await post(body);
    await (await runOn(body.threadId)).append([
      note(1),
      STARTED,
      STARTED,
      note(2),
      FINISHED,
      STARTED,
      note("late"),
      FINISHED,
    ]);
    const replay = await post(body);
    for (const each of [stream, replay]) {
      assert.equal(await each.ended(), "ended");
      const ids = { threadId: body.threadId, runId: body.runId };
      assert.partialDeepStrictEqual(each.frames, [
        { ...STARTED, ...ids },
        note(1),
        note(2),
        { ...FINISHED, ...ids },
      ]);
      assert.equal(each.frames.length, 4);
    }
  });

  it("hides a stream runner's RUN_FINISHED in the middle", async (t) => {
    const streamer = await startReceiver(
      (_, response) => response.end(ndjson([STARTED, FINISHED, STARTED, note(1), FINISHED])),
      t,
    );
    const own = await startWorker(
      { vars: { RUNNER_MODE: "stream" }, services: { RUNNER: streamer } },
      t,
    );
    const stream = readSse(await own.open("POST", "/ag-ui", { body: input() }));
    await stream.ended();
    assert.deepEqual(
      stream.frames.map((frame) => frame.type),
      ["RUN_STARTED", "CUSTOM", "RUN_FINISHED"],
    );
  });

  it("rejoins by the run's real id, which no other thread may use", async () => {
    const body = input();
    const first = await post(body);
    const run = await runOn(body.threadId);
    const again = await post({ ...body, runId: run.runId });
    assert.equal(again.response.headers.get("runwarden-run-id"), run.runId);
    await run.append([...ANSWER, FINISHED]);
    await Promise.all([first.ended(), again.ended()]);
    assert.deepEqual(again.frames.slice(1, -1), ANSWER);
    assert.equal((await worker.get(`/runs?threadId=${body.threadId}`)).runs.length, 1);
    const elsewhere = worker.request("POST", "/ag-ui", { body: input({ runId: run.runId }) });
    await assertRefused(elsewhere, 400, "invalid_request", /another threadId/);
  });

  it("names what its input lacks", async () => {
    for (const key of ["threadId", "runId"]) {
      const reply = worker.request("POST", "/ag-ui", { body: input({ [key]: undefined }) });
      await assertRefused(reply, 400, "invalid_request", new RegExp(key));
    }
  });
});

together("a client written for TanStack AI's coordinator", () => {
  it("works unchanged, with that project's kind of runner", async (t) => {
    const { httpRemoteToolExecutor } = await import("@tanstack/ai-sandbox");
    const tools = await startReceiver(
      ({ body }, response) => respond(response, 200, { result: body.args.n + 1 }),
      t,
    );
    const container = await startReceiver(async ({ body }, response) => {
      response.writeHead(200, { "content-type": "application/x-ndjson" }).write(ndjson([STARTED]));
      const executor = httpRemoteToolExecutor(body.toolExecUrl, body.toolExecToken);
      for (const { name } of body.toolDescriptors)
        response.write(ndjson([note(await executor.execute(name, { n: 1 }))]));
      response.end(ndjson([...ANSWER, FINISHED]));
    }, t);
    const open = await startWorker(
      {
        vars: { API_KEY: undefined, AUTH: "none", RUNNER_MODE: "stream" },
        services: { RUNNER: container, TOOLS: tools },
      },
      t,
    );

    const body = {
      threadId: "t1",
      messages: [{ role: "user", content: "Hi" }],
      metadata: { user: "u" },
    };
    const created = await open.request("POST", "/runs", { token: null, body });
    assert.equal(created.status, 202);
    const path = `/runs/${created.body.runId}`;
    const tail = await openSocket(open, `${path}/stream?threadId=t1&lastSeq=-1`);
    assert.equal(await tail.ended(), 1000);
    const { body: record } = await open.request("GET", `${path}?threadId=t1`, { token: null });
    assert.partialDeepStrictEqual(record, {
      runId: created.body.runId,
      threadId: "t1",
      status: "completed",
      lastSeq: 4,
    });
    assert.partialDeepStrictEqual(tail.frames, [
      ...[STARTED, ...ANSWER, FINISHED].map((chunk, seq) => ({ seq, chunk })),
      { type: "status", record: { status: "completed" } },
    ]);

    const withTool = await open.createRun({ tools: [{ name: "add" }] });
    await withTool.ended();
    assert.partialDeepStrictEqual(await withTool.chunks(), [note(2)]);
  });
});
