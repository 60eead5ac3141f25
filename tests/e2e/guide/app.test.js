// Plays the story of docs/guide.md in Chromium, on examples/app, with the real runner on workerd.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { startGitHost } from "../../../examples/app/git-host.ts";
import { createApp } from "../../../examples/app/server.ts";
import { freePort, planRunner, ROOT, Sandbox, startWorker } from "../cli/support/index.js";
import { button, shows } from "../dashboard/support.js";
import { launchBrowser } from "../support/browser.ts";

const EXAMPLE = join(ROOT, "examples/app");
const TASK = "Fix the <b>greeting</b>";
const CORRECTION = 'Say "Howdy" instead';

/** Starts all that the guide starts, and notes each token that the git host issues. */
async function startExample(t) {
  const box = new Sandbox(t);
  const runner = await planRunner();
  const port = await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const [worker] = await Promise.all([
    startWorker({ vars: { ...runner.vars, ALLOWED_ORIGINS: origin } }, t),
    box.serve(runner, join(EXAMPLE, "runner.toml")),
  ]);
  const host = await startGitHost();
  t.after(host.close);
  const secrets = [];
  async function issueToken(customer) {
    secrets.push(await host.issueToken(customer));
    return secrets.at(-1);
  }
  const app = createApp({ url: worker.url, key: worker.key, gitHost: { ...host, issueToken } });
  await once(app.listen(port, "127.0.0.1"), "listening");
  t.after(() => app.close().closeAllConnections());
  return { box, worker, origin, secrets };
}

/** Opens the app as a customer. All the headers and bodies that the page gets go into `received`. */
async function signIn(browser, origin, customer, received) {
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", assert.ifError);
  page.on("response", (response) => {
    received.push(JSON.stringify(response.headers()));
    if (response.request().resourceType() === "fetch") return;
    received.push(response.text().catch(() => ""));
  });
  // The browser keeps no body of a stream that a reload has cut, so the page copies what it reads.
  await page.exposeFunction("noteReceived", (text) => received.push(text));
  await page.addInitScript(() => {
    const original = window.fetch;
    window.fetch = async (...args) => {
      const response = await original(...args);
      const copy = response.clone().body?.pipeThrough(new TextDecoderStream());
      const write = (text) => window.noteReceived(text);
      copy?.pipeTo(new WritableStream({ write })).catch(() => {});
      return response;
    };
  });
  await page.goto(origin);
  await button(page, customer).click();
  await page.getByLabel("Task").waitFor();
  return page;
}

async function startTask(page, task) {
  await page.getByLabel("Task").fill(task);
  await button(page, "Start").click();
  await page.waitForURL(/run=/);
  await shows(page.getByLabel("Approval"), /node check\.ts/);
  return new URL(page.url()).searchParams.get("run");
}

const bubbles = (page) => page.getByLabel("Conversation").getByRole("listitem");

test("the guide's app takes two customers from a task to a diff, and keeps them apart", async (t) => {
  const launching = launchBrowser();
  t.after(async () => (await launching).close());
  const { box, worker, origin, secrets } = await startExample(t);
  const received = [];
  const acme = await signIn(await launching, origin, "acme", received);
  const globex = await signIn(await launching, origin, "globex", received);
  const [runId, otherRunId] = await Promise.all([
    startTask(acme, TASK),
    startTask(globex, "Tidy up"),
  ]);

  async function ask(customer, path, body) {
    const post = body && { method: "POST", body: JSON.stringify(body) };
    const headers = { cookie: `customer=${customer}` };
    const response = await fetch(`${origin}/api/runs${path}`, { ...post, headers });
    return { status: response.status, body: await response.json() };
  }
  const { key: viewerToken } = (await ask("acme", `/${runId}/viewer`)).body;
  const asViewer = (path, method = "GET") =>
    fetch(worker.url + path, { method, headers: { authorization: `Bearer ${viewerToken}` } });

  await t.test("a correction and the whole chat survive a reload", async () => {
    await acme.getByLabel("Correction").fill(CORRECTION);
    await button(acme, "Send").click();
    await shows(bubbles(acme), /insteadqueued/);
    const before = await bubbles(acme).allTextContents();
    assert.equal(before[0], TASK);
    assert.match(before[2], /Helo.*Cloned with \[masked\]/s);
    await acme.reload();
    await shows(bubbles(acme), /insteadqueued/);
    assert.deepEqual(await bubbles(acme).allTextContents(), before);
    await shows(acme.getByLabel("Runs"), /^Fix the <b>greeting<\/b> needs you$/);
    if (process.env.GUIDE_SCREENSHOT) await acme.screenshot({ path: process.env.GUIDE_SCREENSHOT });
  });

  await t.test("a customer can neither see nor act on the other's run", async () => {
    await shows(globex.getByLabel("Runs"), /^Tidy up needs you$/);
    const [{ callId }] = (await (await asViewer(`/runs/${runId}/calls`)).json()).calls;
    const notFound = { status: 404, body: { error: "Not found." } };
    assert.deepEqual(await ask("globex", "/run_unknown/viewer"), notFound);
    assert.deepEqual(await ask("globex", `/${runId}/viewer`), notFound);
    for (const action of ["say", "approve", "deny", "stop"]) {
      const body = { callId, content: "Stop" };
      assert.deepEqual(await ask("globex", `/${runId}/${action}`, body), notFound, action);
    }
    assert.equal((await ask("", "")).status, 401);
    assert.equal((await ask("acme", "", { prompt: " " })).status, 400);
  });

  await t.test("a viewer token reads what the guide lists, and does nothing else", async () => {
    const record = await (await asViewer(`/runs/${runId}`)).json();
    assert.deepEqual([record.owner, record.title], ["acme", TASK]);
    assert.match(record.metadata.repository, /\/acme$/);
    for (const route of ["events", "calls", "messages", "artifacts"]) {
      const response = await asViewer(`/runs/${runId}/${route}`);
      assert.equal(response.status, 200, route);
      received.push(await response.text());
    }
    for (const [path, method] of [
      ["/runs"],
      [`/runs/${otherRunId}`],
      [`/threads/${record.threadId}/messages`],
      [`/_agent/${runId}/secrets`],
      [`/_agent/${runId}/checkpoints`],
      [`/runs/${runId}/messages`, "POST"],
      [`/runs/${runId}/cancel`, "POST"],
      [`/runs/${runId}`, "DELETE"],
    ]) {
      assert.equal((await asViewer(path, method)).status, 401, path);
    }
  });

  await t.test(
    "an approved command runs, a denied one does not, and the diff applies",
    async () => {
      await button(acme, "Approve").click();
      await shows(bubbles(acme), /Passed: Hello, Ada!.*greeting to Howdy/s);
      await shows(bubbles(acme), /insteaddelivered.*check\.ts/s);
      await button(acme, "Deny").click();
      const downloading = acme.waitForEvent("download");
      await acme.getByRole("link", { name: "Download the diff" }).click();
      await (await downloading).saveAs(box.path("changes.patch"));
      received.push(box.read("changes.patch"));
      await shows(acme.getByRole("status"), /Run completed/);
      const chat = await bubbles(acme).allTextContents();
      assert.match(chat.join("\n"), /Not run\.\nThe greeting is now Howdy\.$/);
      assert.equal(chat.filter((text) => text.includes(CORRECTION)).length, 1);

      const cwd = box.path("checkout");
      cpSync(join(EXAMPLE, "sample"), cwd, { recursive: true });
      execFileSync("git", ["apply", box.path("changes.patch")], { cwd });
      const { greet } = await import(join(cwd, "greet.ts"));
      assert.equal(greet("Ada"), "Howdy, Ada!");
    },
  );

  await t.test("a stopped run still hands in its diff", async () => {
    await button(globex, "Stop").click();
    await shows(globex.getByRole("status"), /Run aborted/);
    await globex.getByRole("link", { name: "Download the diff" }).waitFor();
    await globex.goto(`${origin}/?run=${runId}`);
    await shows(globex.getByRole("alert"), /^Not found\.$/);
    assert.equal(await bubbles(globex).count(), 0);
  });

  await t.test("no key, secret or agent's token has reached a browser", async () => {
    const all = (await Promise.all(received)).join("");
    // These show that the copy has the script, the backend's replies and the stream.
    for (const text of ["function follow", viewerToken, "RUN_STARTED", "Cloned with [masked]"]) {
      assert.ok(all.includes(text), text);
    }
    assert.equal(new Set(secrets).size, 2);
    for (const text of [worker.key, ...secrets, 'agentToken":', 'bridgeToken":']) {
      assert.ok(!all.includes(text), text);
    }
  });
});
