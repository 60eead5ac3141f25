import assert from "node:assert/strict";
import { test } from "node:test";
import { button, heading, NEEDS_APPROVAL, say, setUp, shows, signIn } from "./support.js";

const { worker, open, openRun } = await setUp();

async function withVars(t, vars) {
  await worker.restart({ vars });
  t.after(() => worker.restart({ vars: {} }));
}

test("only the right key signs in, and it lasts until signing out", async (t) => {
  const page = await open(t, "", { key: "wrong" });
  await shows(page.getByRole("alert"), /not the API key/);
  await signIn(page, "wrong ☃");
  await shows(page.getByRole("alert"), /not the API key/);
  await signIn(page, ` ${worker.key} `);
  await heading(page, "No runs yet");
  assert.equal(await page.evaluate(() => localStorage.length), 0);
  await page.reload();
  await button(page, "Sign out").click();
  await page.reload();
  await heading(page, "Sign in");
});

test("staying signed in carries over to a new tab", async (t) => {
  const page = await open(t, "", { key: null });
  await page.getByLabel("Stay signed in").check();
  await signIn(page, worker.key);
  await heading(page, "Runs");
  const second = await page.context().newPage();
  await second.goto(worker.url);
  await heading(second, "Runs");
});

test("the API key is never in a URL", async (t) => {
  const run = await worker.createRun();
  const urls = [];
  const prepare = (page) => {
    page.on("request", (request) => urls.push(request.url()));
    page.on("websocket", (socket) => urls.push(socket.url()));
  };
  const page = await openRun(t, run, { prepare });
  await shows(page.getByRole("status"), /Live/);
  assert.ok(urls.some((url) => url.startsWith("ws:")));
  assert.deepEqual(
    urls.filter((url) => url.includes(worker.key) || new URL(url).hostname !== "127.0.0.1"),
    [],
  );
});

test("a shared link opens one run, read-only", async (t) => {
  const run = await worker.createRun(NEEDS_APPROVAL);
  const owner = await openRun(t, run, { permissions: ["clipboard-read", "clipboard-write"] });
  await button(owner, "Share").click();
  await owner.waitForFunction(() => document.querySelector("dialog input").value);
  await button(owner, "Copy link").click();
  await owner.getByRole("dialog").waitFor({ state: "detached" });
  const link = new URL(await owner.evaluate(() => navigator.clipboard.readText()));

  const page = await open(t, link.hash, { key: null });
  const call = run.callTool("publish");
  await run.append(say("for anyone"));
  await shows(page.getByRole("main"), /awaiting approval.*for anyone/s);
  for (const name of ["Approve", "Deny", "Extend", "Cancel", "Share"]) {
    assert.equal(await button(page, name).count(), 0, name);
  }
  await run.cancel({ force: true });
  await call;

  const other = await worker.createRun();
  await page.goto(link.href.replace(run.runId, other.runId));
  await heading(page, "This link does not open a run");
});

test("an unknown run says so, and leads back to the list", async (t) => {
  const page = await openRun(t, { runId: "nothing" });
  await heading(page, "There is no such run");
  await page.getByRole("link", { name: "Show all runs" }).click();
  await heading(page, "Runs");
});

test("the page comes with a strict content security policy", async () => {
  const { headers } = await worker.request("GET", "/", { token: null });
  const policy = headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'; script-src 'self';.*require-trusted-types-for/);
  assert.doesNotMatch(policy, /unsafe|\*/);
});

test("a rotated key leads back to signing in", async (t) => {
  const page = await open(t, "");
  await heading(page, "Runs");
  await withVars(t, { API_KEY: "a-newer-key-0123456789abcdef" });
  await shows(page.getByRole("alert"), /no longer accepted/);
});

test("a coordinator without a key says how to set one", async (t) => {
  await withVars(t, { API_KEY: undefined });
  await shows((await open(t, "", { key: null })).getByRole("alert"), /API_KEY/);
});

test("an open coordinator needs no key, and shows what is wrong with its settings", async (t) => {
  await withVars(t, { API_KEY: undefined, AUTH: "none", STALL_TIMEOUT: "300" });
  const run = await worker.createRun();
  const page = await open(t, "", { key: null });
  await shows(page.getByRole("alert"), /STALL_TIMEOUT/);
  await page.goto(`${worker.url}/#/runs/${run.runId}`);
  await shows(page.getByRole("status"), /Live/);
});
