import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { request } from "node:http";
import { it } from "node:test";
import {
  activeRun,
  assertRefused,
  assertStoresNothing,
  check,
  keyed,
  MIB,
  settledRun,
  startWorker,
  unique,
  until,
} from "../support/index.js";

const ORIGIN = "https://app.example.com";
// The tests take turns, since some of them restart it.
const worker = await startWorker({ vars: { ALLOWED_ORIGINS: ORIGIN } });
const runs = [];

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const artifact = (name, contentType) => ({ type: "artifact", name, contentType });
const pathOf = (run, name) =>
  `${run.path}/artifacts/${name.split("/").map(encodeURIComponent).join("/")}`;
const asAgent = (run, method, route, options) =>
  worker.request(method, `/_agent/${run.runId}/${route}`, { token: run.agentToken, ...options });

async function newRun(create = settledRun, body = {}) {
  runs.push(await create(worker, body));
  return runs.at(-1);
}

/** The requests of one upload. */
async function start(run, file, bytes) {
  const options = keyed(unique(), { body: { ...file, size: bytes.length } });
  const resume = () => check(run.agent("uploads", options));
  const { uploadId, partBytes } = await resume();
  const route = `uploads/${uploadId}`;
  const put = (part, changes) => {
    const body = bytes.subarray((part - 1) * partBytes, part * partBytes);
    return asAgent(run, "PUT", `${route}/${part}`, { body, ...changes });
  };
  const finish = () => run.agent(route, { body: { sha256: sha256(bytes) } });
  return { uploadId, route, resume, put, finish };
}

async function upload(run, file, content) {
  const started = await start(run, file, Buffer.from(content));
  assert.equal((await started.put(1)).status, 204);
  assert.equal((await check(started.finish())).done, true);
  return started.uploadId;
}

async function objects(run) {
  const listed = await (await worker.bucket()).list({ prefix: run.runId });
  return listed.objects.map(({ key }) => key.split("/")[1]);
}

it("takes a file in parts through a broken connection and a kill, and gives it back", async () => {
  const run = await newRun();
  const bytes = randomBytes(16 * MIB + 1000);
  const { route, resume, put, finish } = await start(run, artifact("out/a.mp4"), bytes);
  await check(put(2));

  const cut = request(`${worker.url}/_agent/${run.runId}/${route}/1`, {
    method: "PUT",
    headers: { authorization: `Bearer ${run.agentToken}`, "content-length": 16 * MIB },
  });
  cut.write(bytes.subarray(0, 8 * MIB), () => cut.destroy());
  await once(cut, "error");
  await assertRefused(finish(), 400, "invalid_request", /part 1/);
  await worker.restart();
  assert.deepEqual((await resume()).parts, [2]);
  assert.deepEqual(await worker.get(`${run.path}/artifacts`), { artifacts: [] });
  await Promise.all([check(put(1)), check(put(2))]);
  assert.equal((await check(finish())).done, true);
  assert.equal((await check(finish())).done, true);
  assert.equal((await put(2, { body: Buffer.alloc(1000) })).status, 204, "it changes nothing");

  const listed = { name: "out/a.mp4", size: bytes.length, sha256: sha256(bytes) };
  assert.deepEqual((await worker.get(`${run.path}/artifacts`)).artifacts, [
    { ...listed, contentType: "application/octet-stream" },
  ]);
  const get = (headers) => worker.open("GET", pathOf(run, listed.name), { headers });
  const whole = await get({ origin: ORIGIN });
  assert.equal(whole.headers.get("content-length"), String(bytes.length));
  assert.equal(sha256(await whole.bytes()), listed.sha256);

  const range = `${16 * MIB - 5}-${16 * MIB + 4}`;
  const part = await get({ range: `bytes=${range}`, "if-range": whole.headers.get("etag") });
  assert.deepEqual(
    [part.status, part.headers.get("content-range"), Buffer.from(await part.bytes())],
    [206, `bytes ${range}/${bytes.length}`, bytes.subarray(16 * MIB - 5, 16 * MIB + 5)],
  );
  const past = await get({ range: `bytes=${bytes.length}-` });
  assert.deepEqual(
    [past.status, past.headers.get("content-range"), (await past.json()).code],
    [416, `bytes */${bytes.length}`, "range_not_satisfiable"],
  );
});

it("serves any name, and an agent's page only as a download", async () => {
  const run = await newRun();
  const name = 'my out/résumé "50%" +#?;🎬.html';
  await upload(run, artifact(name, "text/html"), "<script>alert(1)</script>");
  await upload(run, artifact("empty"), "");
  const reply = await worker.request("GET", `${pathOf(run, name)}?token=${run.viewerToken}`, {
    token: null,
    headers: { origin: ORIGIN },
  });
  assert.equal(reply.text, "<script>alert(1)</script>");
  const headers = Object.fromEntries(reply.headers);
  assert.partialDeepStrictEqual(headers, {
    "content-type": "text/html",
    "content-disposition":
      'attachment; filename="r_sum_ _50__ +#?__.html"; ' +
      "filename*=UTF-8''r%C3%A9sum%C3%A9%20%2250%25%22%20%2B%23%3F%3B%F0%9F%8E%AC.html",
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox; default-src 'none'",
    "access-control-allow-origin": ORIGIN,
  });
  assert.match(headers["access-control-expose-headers"], /Content-Disposition/);
  assert.deepEqual(
    Object.keys(headers).filter((header) => header.startsWith("runwarden")),
    [],
  );
  const empty = await worker.request("GET", pathOf(run, "empty"));
  assert.deepEqual([empty.status, empty.text], [200, ""]);
  await assertRefused(worker.request("GET", pathOf(run, "other")), 404, "not_found", /"other"/);
  await assertRefused(worker.request("GET", `${run.path}/artifacts/%ff`), 400, "invalid_request");
});

it("keeps each route to its own token, and refuses a part that is not what it should be", async () => {
  const [run, other] = [await newRun(activeRun), await newRun()];
  await upload(run, artifact("a"), "artifact");
  const saved = await upload(run, { type: "checkpoint" }, "checkpoint");
  assert.equal((await asAgent(run, "GET", `checkpoints/${saved}`)).text, "checkpoint");
  const listed = await worker.request("GET", `${run.path}/artifacts`, { token: run.viewerToken });
  assert.deepEqual(
    listed.body.artifacts.map(({ name }) => name),
    ["a"],
  );
  for (const token of [null, other.viewerToken, run.agentToken]) {
    await assertRefused(worker.request("GET", pathOf(run, "a"), { token }), 401, "unauthorized");
  }
  const { route, resume, put } = await start(run, artifact("b"), randomBytes(2 * MIB));
  for (const token of [null, run.viewerToken, worker.key, other.agentToken]) {
    const read = asAgent(run, "GET", `checkpoints/${saved}?token=${run.viewerToken}`, { token });
    await assertRefused(read, 401, "unauthorized");
    await assertRefused(put(1, { token }), 401, "unauthorized");
  }
  await assertRefused(asAgent(other, "GET", `checkpoints/${saved}`), 404, "not_found");

  const unsized = new Blob([Buffer.alloc(2 * MIB)]).stream();
  for (const body of [Buffer.alloc(MIB), unsized]) {
    const reply = put(1, { body, headers: { "runwarden-part-tag": "made up" } });
    await assertRefused(reply, 400, "invalid_request", /Content-Length.*2097152/);
  }
  await assertRefused(asAgent(run, "PUT", `${route}/first`), 400, "invalid_request", /1 to 1/);
  assert.deepEqual((await resume()).parts, []);
  await check(put(1));
  await run.cancel({ force: true });
  await assertRefused(put(1), 410, "closed");
});

it("removes from the bucket what is replaced", async () => {
  const run = await newRun();
  await upload(run, artifact("a"), "old");
  const kept = [await upload(run, artifact("a"), "new")];
  let parent = await upload(run, { type: "checkpoint" }, "1");
  for (const content of ["2", "3"]) {
    parent = await upload(run, { type: "checkpoint", parent }, content);
    kept.push(parent);
  }
  await until(async () => (await objects(run)).length === 3);
  assert.deepEqual((await objects(run)).sort(), kept.sort());
  assert.equal((await worker.request("GET", pathOf(run, "a"))).text, "new");
  await (await worker.bucket()).delete(`${run.runId}/${parent}`);
  await assertRefused(asAgent(run, "GET", `checkpoints/${parent}`), 404, "not_found", /bucket/);
});

it("finishes an upload that the bucket had joined, and restarts one that it has dropped", async () => {
  const run = await newRun();
  const uploads = [];
  for (const name of ["joined", "no part", "no finish"]) {
    uploads.push(await start(run, artifact(name), Buffer.from(name)));
    // Only a part that is still missing goes to the bucket.
    if (name !== "no part") await check(uploads.at(-1).put(1));
  }
  await worker.kill();
  const query = `SELECT file FROM files WHERE file LIKE '%${run.runId}%'`;
  const rows = worker.objects().flatMap((id) => worker.sql(id, query));
  await worker.restart();
  const bucket = await worker.bucket();
  for (const { id, multipart, parts, request } of rows.map(({ file }) => JSON.parse(file))) {
    const open = await bucket.resumeMultipartUpload(`${run.runId}/${id}`, multipart);
    if (request.name === "joined") await open.complete([{ partNumber: 1, etag: parts[0] }]);
    else await open.abort();
  }

  const [joined, noPart, noFinish] = uploads;
  assert.equal((await check(joined.finish())).done, true);
  assert.equal((await worker.request("GET", pathOf(run, "joined"))).text, "joined");
  await assertRefused(noPart.put(1), 404, "not_found", /start it again/);
  await assertRefused(noFinish.finish(), 404, "not_found", /start it again/);
  assert.deepEqual((await noFinish.resume()).parts, []);
});

it("works without the bucket, and deletes every byte once that is back", async () => {
  const run = await newRun(activeRun);
  const assignment = () => worker.request("GET", `/_agent/${run.runId}`, { token: run.agentToken });
  assert.equal((await check(assignment())).files, true);
  await upload(run, artifact("a"), "whole");
  const unfinished = await start(run, artifact("b"), Buffer.from("unfinished"));
  await check(unfinished.put(1));
  // Miniflare keeps each object and each part in a file. A hidden one is a write that a kill cut off.
  const blobs = () =>
    readdirSync(worker.storage, { recursive: true }).filter((path) => /blobs\/\w/.test(path));
  assert.ok(blobs().length >= 2);

  await worker.restart({ files: false });
  assert.equal((await check(assignment())).files, false);
  for (const reply of [
    run.agent("uploads", keyed("k", { body: { ...artifact("c"), size: 1 } })),
    unfinished.put(1),
    unfinished.finish(),
    asAgent(run, "GET", "checkpoints"),
    worker.request("GET", `${run.path}/artifacts`),
    worker.request("GET", pathOf(run, "a")),
  ]) {
    await assertRefused(reply, 503, "not_configured", /FILES/);
  }
  await run.cancel({ force: true });
  for (const each of runs) {
    await until(async () => (await worker.request("DELETE", each.path)).status === 204);
  }
  await until(() => worker.jsonLogs().find((line) => line.target === "files"));

  // No request is made from here on, so the alarm alone does the rest.
  await worker.restart({ files: true });
  await until(async () => (await objects({ runId: "" })).length === 0);
  await until(() => blobs().length === 0, { describe: () => blobs().join() });
  await assertStoresNothing(worker);
});
