import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { after, test } from "node:test";
import {
  gate,
  planRunner,
  Receiver,
  Sandbox,
  sh,
  startProxy,
  startWorker,
  together,
  until,
  values,
  warnings,
} from "./support/index.js";

/** What each run's artifacts were when the app was told that it could clean up. */
const whenSettled = new Map();
const app = await Receiver.start(async ({ body }, response) => {
  if (body.type === "run.settled") {
    const { runId } = body.data.run;
    whenSettled.set(runId, await names({ path: `/runs/${runId}` }));
  }
  response.writeHead(204).end();
});
after(() => app.stop());
const { secret } = await planRunner();
const worker = await startWorker({ vars: { WEBHOOK_URL: app.url, WEBHOOK_SECRET: secret } });

const GIT = "git -c user.name=a -c user.email=a@a.test";
const REPOSITORY = `git init -q; echo old > code; echo out > .gitignore; git add .; ${GIT} commit -qm a`;
const WORK = `echo new >> code; ${GIT} commit -qam b; printf '\\0\\1' > added
  mkdir out; echo HELD > 'out/é 100% #1?.txt'`;
const NAMES = ["changes.patch", "out/é 100% #1?.txt"];

async function names(run) {
  const { artifacts } = await worker.get(`${run.path}/artifacts`);
  return artifacts.map(({ name }) => name);
}

const shell = (box, script) => execFileSync("sh", ["-ec", script], { cwd: box.folder });

function pull(box, run, ...args) {
  const env = { RUNWARDEN_URL: worker.url, RUNWARDEN_API_KEY: worker.key };
  return box.start(["pull", run.runId, ...args], env);
}

/** Supervises a run behind a gateway that refuses the bytes `HELD` until `release` is called. */
async function heldRun(t, box, args, body) {
  let isHeld = true;
  const refuse = (text) => isHeld && text.endsWith("HELD\n") && { status: 502, body: "" };
  const proxy = await startProxy(t, worker, { refuse });
  const run = await worker.createRun(body);
  const cli = box.join(run, args, { RUNWARDEN_URL: proxy.url });
  const held = () => until(() => proxy.refused.length > 0, { describe: () => cli.stderr });
  const release = () => {
    isHeld = false;
  };
  return { run, cli, proxy, held, release };
}

together("files and a diff come back, and all that follows waits for them", () => {
  const outcomes = [
    { name: "completed", end: "true", expected: ["completed", undefined] },
    { name: "failed", end: "exit 3", expected: ["failed", "agent_exited"] },
    {
      name: "watchdog-failed",
      end: gate("never"),
      stop: (run) => run.patch({ timeouts: { stall: "1s", tool: "1s", warning: "1s" } }),
      expected: ["failed", "tool_timeout"],
    },
    {
      name: "cancelled",
      end: gate("never"),
      stop: (run) => run.cancel(),
      expected: ["aborted", "aborted"],
    },
  ];
  for (const { name, end, stop, expected } of outcomes) {
    test(`from a ${name} run`, async (t) => {
      const box = new Sandbox(t);
      const home = new Sandbox(t);
      shell(box, REPOSITORY);
      shell(home, `git clone -q '${box.folder}' clone`);
      const args = ["--artifact", "./out/*", "--diff", ...sh(`${WORK}; ${end}`)];
      const { run, cli, held, release } = await heldRun(t, box, args);
      const next = await worker.createRun({ threadId: run.threadId, ifBusy: "queue" });
      await box.written(NAMES[1]);
      await stop?.(run);

      await held();
      const record = await run.until(({ collecting }) => collecting);
      assert.deepEqual([record.status, record.error?.code], expected);
      const puller = pull(home, run, "files");
      await puller.says(/is collecting its files; waiting/);
      assert.equal((await next.record()).phase, "queued");
      assert.equal(whenSettled.has(run.runId), false);

      release();
      await next.until(({ phase }) => phase !== "queued");
      assert.deepEqual(await names(run), NAMES);
      assert.deepEqual(await until(() => whenSettled.get(run.runId)), NAMES);
      await puller.exits(0);
      assert.equal(home.read(`files/${NAMES[1]}`), "HELD\n");
      shell(home, "cd clone; git apply --index ../files/changes.patch");
      const changed = shell(home, "cd clone; git status --short");
      assert.equal(String(changed), "A  added\nM  code\n");
      assert.deepEqual(
        [home.read("clone/code"), home.read("clone/added")],
        ["old\nnew\n", "\0\x01"],
      );

      await cli.ended;
      assert.deepEqual(warnings(await run.chunks({ late: true })), []);
      assert.deepEqual(readdirSync(box.path(".local/state/runwarden/spool")), []);
    });
  }
});

together("send and pull", () => {
  test("what the collect limit cut off is sent later, as it was", async (t) => {
    const box = new Sandbox(t);
    const args = ["--artifact", "report", ...sh("echo HELD > report")];
    const { run, cli, release } = await heldRun(t, box, args, { timeouts: { collect: "2s" } });
    await cli.exits(0);
    const [, spool] = /"report" could not be uploaded: .* runwarden send '(.*)'/.exec(cli.stdout);
    assert.equal((await run.record()).status, "completed");

    box.write("report", "the next run's");
    await box.start(["send", spool, "--timeout", "1s"]).refuses(/"report" .*the spool is kept/);
    release();
    await box.start(["send", spool]).exits(0);
    assert.equal((await worker.request("GET", `${run.path}/artifacts/report`)).text, "HELD\n");
    assert.deepEqual(readdirSync(box.path(".local/state/runwarden/spool")), []);
  });

  test("a killed supervisor's files are sent before its exit", async (t) => {
    const box = new Sandbox(t);
    box.write(".gitignore", "report");
    const args = ["--artifact", "report", "--diff", ...sh("echo HELD > report")];
    const { run, cli, proxy, held, release } = await heldRun(t, box, args);
    await held();
    await until(async () => (await names(run)).length === 1);
    cli.child.kill("SIGKILL");
    await cli.ended;

    const spools = box.path(".local/state/runwarden/spool");
    const [spool] = readdirSync(spools);
    proxy.refused.length = 0;
    const sender = box.start(["send", `${spools}/${spool}`], {
      RUNWARDEN_AGENT_TOKEN: run.agentToken,
    });
    await until(() => proxy.refused.length > 2, { describe: () => sender.stderr });
    assert.equal((await run.record()).collecting, true);
    release();
    await sender.exits(0);
    assert.deepEqual(await until(() => whenSettled.get(run.runId)), ["changes.patch", "report"]);
    assert.deepEqual(readdirSync(spools), []);
  });

  test("pull takes a viewer's link, skips what it has, and passes over what is bad", async (t) => {
    const box = new Sandbox(t);
    const home = new Sandbox(t);
    const run = await worker.createRun();
    const link = `${worker.url}/#/runs/${run.runId}?token=${run.viewerToken}`;
    const puller = home.start(["pull", link, "files"]);
    await puller.says(/has not ended; waiting/);
    const agent = "mkdir -p out/sub; cd out; touch empty; echo a > a; echo b > sub/b; seq 9 > nine";
    await box.join(run, ["--artifact", "out/", "--artifact", "dist", ...sh(agent)]).exits(0);
    await puller.exits(0);
    const paths = ["a", "empty", "nine", "sub/b"].map((name) => `files/out/${name}`);
    assert.deepEqual(puller.stdout.trim().split("\n").sort(), paths);
    assert.match(puller.stderr, /^(runwarden: .*\n)+$/);
    const [warning] = values(await run.chunks({ late: true }), "supervisor.warning");
    assert.equal(warning.code, "artifact.no_match");

    const { ino } = statSync(home.path("files/out/nine"));
    home.write("files/out/a", "x\n");
    const again = pull(home, run, "files", "--json");
    await again.exits(0);
    assert.equal(JSON.parse(again.stdout).artifacts[0].sha256.length, 64);
    assert.deepEqual([home.read("files/out/a"), statSync(home.path(paths[2])).ino], ["a\n", ino]);

    const bucket = await worker.bucket();
    const { objects } = await bucket.list({ prefix: `${run.runId}/` });
    await bucket.put(objects.find(({ size }) => size === 18).key, "x".repeat(18));
    mkdirSync(home.path("other/out"), { recursive: true });
    mkdirSync(home.path("outside"));
    symlinkSync(home.path("outside"), home.path("other/out/sub"));
    const third = pull(home, run, "other");
    await third.exits(1);
    assert.match(third.stderr, /cannot pull "out\/nine": the file is damaged: its SHA-256 is/);
    assert.match(third.stderr, /cannot pull "out\/sub\/b": "sub" is there already as a link/);
    assert.deepEqual(readdirSync(home.path("other/out")), ["a", "empty", "sub"]);
    assert.deepEqual(readdirSync(home.path("outside")), []);
  });
});

test("an upload of two parts goes on across a restart of the coordinator", async (t) => {
  const box = new Sandbox(t);
  const bytes = Buffer.concat([randomBytes(16 << 20), Buffer.from("HELD\n")]);
  box.write("video.mp4", bytes);
  const { run, cli, held, release } = await heldRun(t, box, ["--artifact", "*.mp4", ...sh("true")]);
  await held();
  await worker.restart();
  release();
  await cli.exits(0);
  assert.deepEqual(warnings(await run.chunks({ late: true })), []);
  const { artifacts } = await worker.get(`${run.path}/artifacts`);
  assert.partialDeepStrictEqual(artifacts, [{ size: bytes.length, contentType: "video/mp4" }]);
  await pull(box, run, "files").exits(0);
  assert.ok(readFileSync(box.path("files/video.mp4")).equals(bytes));
});
