import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import {
  acceptedMessages,
  acp,
  logged,
  output,
  PUBLISH,
  Receiver,
  Sandbox,
  script,
  sh,
  startWorker,
  together,
  until,
} from "./support/index.js";

const [runner, webhooks] = await Promise.all([Receiver.start(), Receiver.start()]);
after(() => Promise.all([runner.stop(), webhooks.stop()]));
const worker = await startWorker({ services: { RUNNER: runner, WEBHOOK: webhooks } });

const random = () => randomBytes(12).toString("hex");
const secrets = {
  DEPLOY: `dep-${random()}`,
  AWKWARD: `"${random()}\\é/${random()}`,
  CERTIFICATE: `-----BEGIN-----\n${random()}\n${random()}\n-----END-----\n`,
};
const inherited = { CLOUD_API_KEY: `key-${random()}` };
/** Any eight bytes of the random parts, which no escaping changes. */
const fragments = Object.values({ ...secrets, ...inherited })
  .flatMap((value) => value.match(/[0-9a-f]{24}/g))
  .flatMap((part) => Array.from({ length: 17 }, (_, at) => part.slice(at, at + 8)));

function assertClean(place, content, forbidden = fragments) {
  const text = typeof content === "string" ? content : JSON.stringify(content);
  assert.ok(text.length > 2, `${place} is empty`);
  const found = forbidden.find((fragment) => text.includes(fragment));
  const at = text.indexOf(found);
  assert.equal(found, undefined, `${place} has ${text.slice(Math.max(0, at - 200), at + 50)}`);
}

function filesIn(folder) {
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile());
  return files.map((file) => readFileSync(join(file.parentPath, file.name), "utf8")).join("\n");
}

/** Prints every value in every way that an agent can, and then fails with them. */
const CARELESS = script("ag-ui", async ({ emit, note, fs, gate, url, authorization }) => {
  const names = ["DEPLOY", "AWKWARD", "CERTIFICATE", "CLOUD_API_KEY", "RUNWARDEN_MCP_TOKEN"];
  const all = Object.fromEntries(names.map((name) => [name, process.env[name]]));
  const text = Object.values(all).join(" ");
  fs.writeFileSync("seen.json", JSON.stringify(all));
  console.error(text);
  note(all);
  for (const delta of text) emit({ type: "TEXT_MESSAGE_CHUNK", messageId: "m", delta });
  emit({ type: "TOOL_CALL_START", toolCallId: "c", toolCallName: "shell" });
  for (const delta of JSON.stringify(all).match(/.{1,5}/g)) {
    emit({ type: "TOOL_CALL_ARGS", toolCallId: "c", delta });
  }
  emit({ type: "TOOL_CALL_RESULT", toolCallId: "c", content: text });
  note("printed");
  await gate("go");
  const params = { name: "publish", arguments: { key: all.DEPLOY } };
  await fetch(url, {
    method: "POST",
    headers: { authorization, "content-type": "application/json", accept: "application/json" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
  }).then((reply) => reply.text());
  emit({ type: "RUN_ERROR", code: "leak", message: text });
});

together("secrets", () => {
  test("an agent prints them all, and only its artifact and a host tool have one", async (t) => {
    const box = new Sandbox(t);
    const run = await worker.createRun({ secrets, tools: [PUBLISH] });
    const launch = await runner.waitFor(({ body }) => body.runId === run.runId);
    const hooks = ["setup", "finish"].map((hook) => `${hook} = 'echo "${hook} $DEPLOY"'\n`);
    box.write("runwarden.toml", `${hooks.join("")}artifacts = ["seen.json"]\n`);
    const cli = box.join(run, ["--verbose", "--dir", "state", ...CARELESS], inherited);

    await logged(run, ({ value }) => value === "printed");
    const seen = JSON.parse(box.read("seen.json"));
    assert.partialDeepStrictEqual(seen, { ...secrets, ...inherited });
    const forbidden = [...fragments, seen.RUNWARDEN_MCP_TOKEN];
    const spool = filesIn(box.path("state"));
    assert.match(spool, /TOOL_CALL_RESULT/);
    assertClean("the spool", spool, forbidden);

    box.write("go");
    const call = await run.call("pending");
    assert.deepEqual(call.args, { key: secrets.DEPLOY });
    await run.answer(call.callId, { result: "published" });
    await cli.exits(0);
    const isOwn = ({ body }) => body.data.run.runId === run.runId;
    await webhooks.waitFor((hook) => isOwn(hook) && hook.body.type === "run.settled");

    const chunks = await run.chunks();
    const [said, used] = await acceptedMessages(chunks.slice(0, -1));
    const five = "[masked] [masked] [masked]\n [masked] [masked]";
    assert.equal(said.content, five);
    const args = JSON.parse((used.toolCalls ?? said.toolCalls)[0].function.arguments);
    assert.equal(args.AWKWARD, "[masked]");
    assert.equal((await run.record()).error.message, five);
    const lines = output(await run.chunks({ late: true }));
    assert.deepEqual([lines[0], lines.at(-1)], ["setup [masked]", "finish [masked]"]);

    const view = async (route) => {
      const reply = await worker.request("GET", run.path + route, { token: run.viewerToken });
      assert.equal(reply.status, 200, reply.text);
      return reply.text;
    };
    assert.deepEqual(JSON.parse(await view("/artifacts/seen.json")), seen);
    const withoutArguments = (text) => text.replaceAll(JSON.stringify(call.args), "{}");
    for (const route of ["", "/events?late=true&limit=10000", "/messages", "/artifacts"]) {
      assertClean(`the viewer's ${route}`, await view(route), forbidden);
    }
    const places = {
      calls: withoutArguments(await view("/calls")),
      webhooks: withoutArguments(webhooks.requests.map(({ text }) => text).join()),
      launch: [launch.headers, launch.text],
      list: await worker.get("/runs"),
      "the Worker's log": worker.logs,
      stdout: cli.stdout,
      stderr: cli.stderr,
    };
    for (const [place, content] of Object.entries(places)) assertClean(place, content, forbidden);
  });

  test("--secret takes a value from the environment, and an exit's error is masked", async (t) => {
    const box = new Sandbox(t);
    const agent = sh('printf "%s" "$AWKWARD" >&2; exit 3');
    const { cli, run } = await box.create(worker, ["--secret", "AWKWARD", ...agent], secrets);
    await cli.exits(3);
    const record = await run.record();
    assert.match(record.error.message, /:\n\[masked\]$/);
    assert.match(cli.stderr, /agent_exited: .*\[masked\]$/m);
    assertClean("the run", [record, await run.chunks(), cli.stdout, cli.stderr]);
  });

  test("--secret refuses a value, and a variable that is not set", async (t) => {
    const box = new Sandbox(t);
    const start = (name) =>
      box.start(["run", "--secret", name, ...sh("true")], { RUNWARDEN_URL: worker.url });
    await start("MISSING").refuses(/MISSING: that variable is empty, or is not exported/);
    const cli = start(`DEPLOY=${secrets.DEPLOY}`);
    await cli.refuses(/takes the name of an environment variable/);
    assertClean("the error", cli.stderr);
  });

  test("a permission prompt is masked", async (t) => {
    const box = new Sandbox(t);
    const run = await worker.createRun({ secrets, launch: false });
    const cli = box.join(run, ["--permissions", "ask", ...acp(`ask login ${secrets.DEPLOY}`)]);
    const call = await run.call("approval");
    assert.match(JSON.stringify(call.args), /login \[masked\]/);
    await run.answer(call.callId, { approve: true });
    await cli.exits(0);
    assertClean("the run", [await run.calls(), await run.chunks(), await run.record()]);
  });
});

test("once the runs have settled, no table has their secrets", async () => {
  const live = `live-${random()}`;
  await worker.createRun({ secrets: { LIVE: live }, launch: false });
  const settled = () => webhooks.requests.filter(({ body }) => body.type === "run.settled");
  await until(() => settled().length === 3);
  await worker.kill();
  const cells = worker.objects().flatMap((id) => {
    // This table is workerd's own, and holds only the time of the alarm.
    const query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != '_cf_METADATA'";
    const tables = worker.sql(id, query);
    const rows = tables.flatMap(({ name }) => worker.sql(id, `SELECT * FROM "${name}"`));
    return rows.flatMap(Object.values);
  });
  const text = cells.map((cell) => String(ArrayBuffer.isView(cell) ? Buffer.from(cell) : cell));
  assert.ok(text.join().includes(live), "the search finds a secret that is stored");
  // The host tool's arguments stay. They are JSON, and may be inside a string of more JSON.
  const hostArguments = RegExp(`\\{\\\\*"key\\\\*":\\\\*"${secrets.DEPLOY}\\\\*"\\}`, "g");
  assertClean("the tables", text.join("\n").replace(hostArguments, "{}"));
});
