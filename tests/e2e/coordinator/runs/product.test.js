import assert from "node:assert/strict";
import { it } from "node:test";
import {
  activeRun,
  assertRefused,
  assertStoresNothing,
  check,
  FINISHED,
  note,
  readSse,
  socketTail,
  sseTail,
  startWorker,
  together,
  unique,
  until,
  warned,
} from "../support/index.js";

const worker = await startWorker();
const get = (path, options) => worker.request("GET", path, options);
const chunk = (delta) => ({ type: "TEXT_MESSAGE_CHUNK", delta });
const after = (id) => ({ headers: { "last-event-id": id } });
const messages = [{ id: "u", role: "user", content: "A private task" }];

async function read(method, path, options) {
  const stream = readSse(await worker.open(method, path, options));
  assert.equal(await stream.ended(), "ended");
  return stream;
}

// This is first, since it looks at all that the Worker has stored.
it("stores nothing for a read of an unknown thread", async () => {
  const empty = { messages: [], activeRunId: null, cursor: null };
  assert.deepEqual(await worker.get("/threads/unknown/messages"), empty);
  await assertRefused(get("/threads/t/messages", { token: "wrong" }), 401, "unauthorized");
  await assertRefused(get("/threads/%ff/messages"), 400, "invalid_request", /percent-encoded/);
  await assertRefused(get("/threads/t/messages?cursor=x"), 400, "invalid_request", /cursor/);
  const body = { threadId: "unknown", runId: "gone" };
  await assertRefused(
    worker.request("POST", "/ag-ui", { body, ...after("1.0") }),
    404,
    "not_found",
  );
  await assertStoresNothing(worker);
  await worker.restart();
});

together("building a product", () => {
  it("lists one owner's runs, with and without other filters", async () => {
    const owner = "é & '; --";
    const on = { threadId: unique(), ifBusy: "parallel" };
    const done = await activeRun(worker, { ...on, owner, title: "Done" });
    await done.append(FINISHED);
    await activeRun(worker, { ...on, owner: "another" });
    const timeouts = { stall: "100ms", warning: "1h" };
    const stuck = await activeRun(worker, { ...on, owner, messages, timeouts });
    await warned(stuck);

    const titles = async (filter) => {
      const { runs } = await worker.get(`/runs?${new URLSearchParams(filter)}`);
      return runs.map((run) => run.title).join();
    };
    for (const scope of [{}, { threadId: on.threadId }]) {
      await until(async () => (await titles({ ...scope, warned: true })) === "A private task");
      assert.equal(await titles({ ...scope, owner }), "A private task,Done");
      assert.equal(await titles({ ...scope, owner, status: "completed" }), "Done");
      assert.equal(await titles({ ...scope, owner, warned: false }), "Done");
    }
    for (const query of ["owner=", "owner=a&owner=b", "warned=maybe"]) {
      await assertRefused(get(`/runs?${query}`), 400, "invalid_request", /^(owner|warned)/);
    }
  });

  it("gives a viewer no title that is made from messages it may not see", async () => {
    for (const [body, shown] of [
      [{}, undefined],
      [{ shareMessages: true }, "A private task"],
      [{ title: "Given" }, "Given"],
    ]) {
      const run = await activeRun(worker, { messages, ...body });
      const tails = [await socketTail(run), await sseTail(run)];
      await run.append(FINISHED);
      tails.push(await socketTail(run), await sseTail(run));
      const title = async (tail) => (await tail.frame((frame) => frame.record)).record.title;
      for (const tail of tails) assert.equal(await title(tail), shown);
      assert.equal((await check(get(run.path, { token: run.viewerToken }))).title, shown);
      assert.equal((await run.record()).title, shown ?? "A private task");
    }
  });

  it("resumes AG-UI on both routes, and lists the same messages for the thread", async () => {
    const threadId = "a/b é%";
    const run = await activeRun(worker, { threadId, messages });
    const history = `/threads/${encodeURIComponent(threadId)}/messages`;
    await run.append([chunk("one "), note("x".repeat(600_000)), chunk("two")]);
    const opening = { ...messages[0], runId: run.runId };
    const whileLive = { messages: [opening], activeRunId: run.runId, cursor: null };
    assert.deepEqual(await worker.get(`${history}?threadId=ignored`), whileLive);
    const path = `${run.path}/ag-ui`;
    await assertRefused(get(path, after("99.0")), 400, "invalid_request", /Last-Event-ID/);
    const following = read("GET", path, { token: run.viewerToken });
    await run.append(FINISHED);
    const whole = await following;
    assert.equal(whole.frames.at(-1).type, "RUN_FINISHED");

    const body = { threadId, runId: run.runId };
    for (const [index, id] of whole.ids.slice(0, -1).entries()) {
      for (const rest of [
        await read("GET", `${path}?lastEventId=${id}`),
        await read("POST", "/ag-ui", { body, ...after(id) }),
      ]) {
        assert.deepEqual(rest.ids, whole.ids.slice(index + 1));
        assert.deepEqual(rest.frames, whole.frames.slice(index + 1));
      }
    }
    const end = after(whole.ids.at(-1));
    assert.equal((await get(`${path}?lastEventId=${whole.ids[0]}`, end)).status, 204);
    assert.equal((await worker.request("POST", "/ag-ui", { body, ...end })).status, 204);

    const id = whole.frames[1].messageId;
    const answer = { id, role: "assistant", content: "one two", runId: run.runId };
    assert.deepEqual((await worker.get(history)).messages, [opening, answer]);
    await assertRefused(get(history, { token: run.viewerToken }), 401, "unauthorized");
  });
});
