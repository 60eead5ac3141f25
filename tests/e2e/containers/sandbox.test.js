// The real `Container` class and real supervisors, with a stand-in for the container itself.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { parse, stringify } from "smol-toml";
import { API_KEY, Api, check, freePort, ROOT, Run, until } from "../support/index.ts";
import { deploy, EXAMPLE } from "./deploy.js";
import { Slot, serveSlots } from "./host.js";

const folder = mkdtempSync(join(tmpdir(), "runwarden-containers-"));
const repository = join(folder, "repository");
const slots = new Map();
let api, host, miniflare, options;

before(async () => {
  const git = (...args) => execFileSync("git", args, { cwd: folder, stdio: "ignore" });
  git("init", repository);
  writeFileSync(join(repository, "notes"), "cloned\n");
  git("-C", repository, "add", "notes");
  git("-C", repository, "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-m", "A");

  host = await serveSlots(slots);
  const port = await freePort();
  options = { port, hostPort: host.address().port, storage: join(folder, "storage"), logs: [] };
  miniflare = await deploy(options);
  api = new Api(`http://127.0.0.1:${port}`, API_KEY);
});

after(async () => {
  await Promise.all([...slots.values()].map((slot) => slot.terminate()));
  await miniflare?.dispose();
  host.closeAllConnections();
  host.close();
  rmSync(folder, { recursive: true, force: true });
});

/** A shell command that says nothing until the test opens the gate of that name. */
const gate = (name) =>
  `touch "$RUNWARDEN_CONFIG_DIR/at-${name}"
   for _ in $(seq 1200); do [ -e "$RUNWARDEN_CONFIG_DIR/${name}" ] && break; sleep 0.1; done`;

/** A thread whose image has the example's config, with an agent that runs its prompt in a shell. */
function thread(threadId, changes = {}) {
  const etc = mkdtempSync(join(folder, "etc-"));
  const config = parse(readFileSync(join(EXAMPLE, "runwarden.toml"), "utf8"));
  const agent = { run: 'eval "$(cat)"' };
  writeFileSync(join(etc, "runwarden.toml"), stringify({ ...config, agent, ...changes }));
  cpSync(join(ROOT, "examples/runner/clone.ts"), join(etc, "clone.ts"));
  const slot = new Slot(folder, etc);
  slots.set(threadId, slot);
  const messages = (content) => [{ id: crypto.randomUUID(), role: "user", content }];
  return {
    slot,
    messages,
    run: (script, more) =>
      api.createRun({ threadId, metadata: { repository }, messages: messages(script), ...more }),
    reached: (name) => until(() => existsSync(join(etc, `at-${name}`))),
    open: (name) => writeFileSync(join(etc, name), ""),
    stopped: () => until(() => !slot.running),
    /** Waits until `sleepAfter` has run out three more times, and sees the container still up. */
    async staysUp() {
      const target = slot.checks + 3;
      await until(() => slot.checks >= target || !slot.running);
      assert.equal(slot.running, true);
    },
  };
}

async function completed(run) {
  const record = await run.ended();
  assert.equal(record.status, "completed", JSON.stringify(record.error));
}

const output = async (run) => JSON.stringify(await run.chunks());

describe("a thread's container", { concurrency: true }, () => {
  test("outlasts silence and collecting, stops, and the next turn has the checkpoint", async () => {
    const chat = thread("café/1", { finish: gate("finish") });
    const first = await chat.run(`${gate("agent")}; echo first >> notes`);
    await chat.reached("agent");
    await chat.staysUp();
    chat.open("agent");
    await chat.reached("finish");
    await completed(first);
    await chat.staysUp();
    chat.open("finish");
    await chat.stopped();
    const patch = await api.request("GET", `/runs/${first.runId}/artifacts/changes.patch`);
    assert.match(patch.text, /^\+first$/m);

    rmSync(chat.slot.current.home, { recursive: true });
    const second = await chat.run("paste -sd+ notes");
    await completed(second);
    assert.match(await output(second), /cloned\+first/);
    await chat.stopped();
    assert.equal(chat.slot.containers.length, 2);
  });

  test("is its own, and gets the model's key but not the API key", async () => {
    const chats = [thread("one"), thread("two")];
    for (const run of await Promise.all(chats.map((chat) => chat.run("true")))) {
      await completed(run);
    }
    const [one, two] = chats.map((chat) => chat.slot.current.env);
    assert.deepEqual(Object.keys(one), ["ANTHROPIC_API_KEY", "RUNNER_SECRET"]);
    assert.notEqual(one.RUNNER_SECRET, two.RUNNER_SECRET);
  });

  test("is not stopped by news of the last run that comes after the next launch", async () => {
    const chat = thread("late");
    const first = await chat.run(gate("first"));
    await chat.reached("first");
    chat.slot.onCheck = () => Promise.reject(new Error("lost"));
    chat.open("first");
    await first.until((record) => record.bridge.state === "closed");
    // The answer that is on its way may be from before the run settled, so it is lost too.
    await chat.staysUp();
    assert.ok(options.logs.some((line) => line.includes(`whether ${first.runId} has settled`)));

    const late = Promise.withResolvers();
    const { checks } = chat.slot;
    chat.slot.onCheck = () => late.promise;
    await until(() => chat.slot.checks > checks);
    const second = await chat.run(gate("second"));
    await chat.reached("second");
    late.resolve();
    await chat.staysUp();
    chat.open("second");
    await completed(second);
    await chat.stopped();
    assert.equal(chat.slot.containers.length, 1);
  });

  test("is replaced when a launch comes while it is stopping", async () => {
    const chat = thread("stopping");
    const destroying = Promise.withResolvers();
    const destroyed = Promise.withResolvers();
    chat.slot.onDestroy = () => {
      destroying.resolve();
      return destroyed.promise;
    };
    await chat.run("true");
    await destroying.promise;
    const second = await chat.run('echo "$HOME"');
    // Another thread's whole turn gives the launch time to reach the old container, if it can.
    await completed(await thread("meanwhile").run("true"));
    destroyed.resolve();
    await completed(second);
    assert.ok((await output(second)).includes(chat.slot.containers[1].home));
  });

  test("stops although its run was deleted before it asked", async () => {
    const chat = thread("deleted");
    chat.slot.onCheck = () => Promise.reject(new Error("lost"));
    const run = await chat.run("true");
    await until(async () => (await api.request("DELETE", `/runs/${run.runId}`)).status === 204);
    await chat.staysUp();
    chat.slot.onCheck = () => {};
    await chat.stopped();
  });

  test("stops although the class's own alarms are lost", async () => {
    const chat = thread("lost-alarms");
    const run = await chat.run(gate("agent"));
    await chat.reached("agent");
    await chat.staysUp();
    chat.open("agent");
    await completed(run);
    await chat.stopped();
  });

  test("stays up for a run whose id an AG-UI client chose", async () => {
    const chat = thread("ag-ui", { setup: "true" });
    const body = { threadId: "ag-ui", runId: "mine", messages: chat.messages(gate("agent")) };
    const stream = api.request("POST", "/ag-ui", { body });
    await chat.reached("agent");
    await chat.staysUp();
    chat.open("agent");
    assert.match((await stream).text, /RUN_FINISHED/);
    await chat.stopped();
  });

  test("hands its work to a retry when the platform sends SIGTERM", async () => {
    const run = `grep -q saved notes && exec paste -sd+ notes; echo saved >> notes; ${gate("agent")}`;
    const chat = thread("rollout", { agent: { run } });
    const first = await chat.run("Work");
    await chat.reached("agent");
    await chat.slot.terminate();
    const { error, retriedAs } = await first.ended();
    assert.equal(error.code, "interrupted");
    const retry = new Run(api, { runId: retriedAs });
    await completed(retry);
    assert.match(await output(retry), /cloned\+saved/);
    await chat.stopped();
  });

  for (const refusal of [
    "There is no container instance that can be provided to this Durable Object, try again later",
    "Maximum number of running container instances exceeded. Try again later",
  ]) {
    test(`is waited for, and the record says why: ${refusal}`, async () => {
      const chat = thread(refusal);
      chat.slot.refusal = refusal;
      const run = await chat.run("true");
      const { launch, phase } = await run.until((record) => record.launch);
      assert.equal(phase, "starting");
      assert.match(launch.error, /HTTP 503: No container is free: max_instances .* ready yet\.$/);
      chat.slot.refusal = undefined;
      await completed(run);
    });
  }
});

test("a restart of the Worker neither stops a live run's container nor forgets it", async () => {
  const chat = thread("restart");
  const run = await chat.run(gate("agent"));
  await chat.reached("agent");
  await miniflare.dispose();
  miniflare = await deploy(options);
  await chat.staysUp();
  chat.open("agent");
  await completed(run);
  await chat.stopped();
  assert.equal(chat.slot.containers.length, 1);
});

test("the image's command accepts the example's own config", async () => {
  const slot = new Slot(folder, EXAMPLE);
  slots.set("config", slot);
  await slot.start({ RUNNER_SECRET: `whsec_${btoa("x".repeat(32))}` });
  const health = new Api(`http://127.0.0.1:${slot.current.port}`, "");
  await until(() => {
    assert.equal(slot.running, true);
    return check(health.request("GET", "/health")).then(
      () => true,
      () => false,
    );
  });
});
