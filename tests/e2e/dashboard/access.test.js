import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../support/index.ts";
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

/** Opens a route in another tab of the same browser. */
async function newTab(page, hash = "") {
  const tab = await page.context().newPage();
  await tab.goto(`${worker.url}/${hash}`);
  return tab;
}

const stored = (page) => page.evaluate(() => JSON.stringify([localStorage, sessionStorage]));

async function signInForGood(page, key) {
  await page.getByLabel("Stay signed in").check();
  await signIn(page, key);
  await heading(page, "Runs");
}

test("signing out ends control in every tab, with its tail and its dialog", async (t) => {
  const run = await worker.createRun();
  const sockets = [];
  const prepare = (page) => page.on("websocket", (socket) => sockets.push(socket));
  const withOwnKey = await openRun(t, run, { prepare });
  await button(withOwnKey, "Cancel").click();
  await withOwnKey.getByRole("dialog").waitFor();
  await until(() => sockets.length > 0);

  // This tab runs none of the dashboard's code while the sign-out happens.
  const away = await newTab(withOwnKey);
  await signIn(away, worker.key);
  await heading(away, "Runs");
  await away.goto(`${worker.url}/icon.svg`);

  const first = await newTab(withOwnKey);
  await signInForGood(first, worker.key);
  const second = await newTab(withOwnKey);
  await heading(second, "Runs");
  await button(first, "Sign out").click();
  await heading(second, "Sign in");
  await shows(withOwnKey.getByRole("alert"), /signed out in another tab/);
  assert.equal(await withOwnKey.getByRole("dialog").count(), 0);
  await until(() => sockets.every((socket) => socket.isClosed()));
  await away.goBack();
  for (const tab of [withOwnKey, away, first, second]) {
    await heading(tab, "Sign in");
    assert.ok(!(await stored(tab)).includes(worker.key));
  }

  await signIn(away, worker.key);
  await heading(away, "Runs");
  await away.reload();
  await heading(away, "Runs");
});

test("signing out reaches other tabs where the browser forbids storage", async (t) => {
  const forbid = () => {
    for (const name of ["localStorage", "sessionStorage"]) {
      Object.defineProperty(window, name, {
        get() {
          throw new DOMException("Forbidden", "SecurityError");
        },
      });
    }
  };
  const first = await open(t, "", { prepare: (page) => page.context().addInitScript(forbid) });
  const second = await newTab(first);
  await signIn(second, worker.key);
  await heading(first, "Runs");
  await button(second, "Sign out").click();
  await heading(first, "Sign in");
});

test("a key that the first release stored still signs in", async (t) => {
  for (const store of ["sessionStorage", "localStorage"]) {
    const script = `${store}.setItem("runwarden.v1.key", "${worker.key}")`;
    const page = await open(t, "", { key: null, prepare: (page) => page.addInitScript(script) });
    await heading(page, "Runs");
  }
});

test("the theme follows the system, and a choice of the other is kept", async (t) => {
  const page = await open(t, "", { key: null, colorScheme: "dark" });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await heading(page, "Sign in");
  assert.equal(await background(), "rgb(12, 15, 20)");
  await button(page, "Switch theme").click();
  await page.reload();
  await heading(page, "Sign in");
  assert.equal(await background(), "rgb(245, 246, 248)");
});

test("the API key is never in a URL", async (t) => {
  const run = await worker.createRun();
  const urls = [];
  const prepare = (page) => {
    page.on("request", (request) => urls.push(request.url()));
    page.on("websocket", (socket) => urls.push(socket.url()));
  };
  const page = await openRun(t, run, { prepare });
  await heading(page, "Starting");
  await until(() => urls.some((url) => url.startsWith("ws:")));
  assert.deepEqual(
    urls.filter((url) => url.includes(worker.key) || new URL(url).hostname !== "127.0.0.1"),
    [],
  );
});

test("a shared link opens one run, read-only", async (t) => {
  const run = await worker.createRun(NEEDS_APPROVAL);
  const link = new URL(`${worker.url}/#/runs/${run.runId}?token=${run.viewerToken}`);
  const page = await open(t, link.hash, { key: null });
  const call = run.callTool("publish");
  await run.append(say("for anyone"));
  await shows(page.getByRole("main"), /awaiting approval/);
  await shows(page.getByRole("main"), /for anyone/);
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
  await page.getByRole("link", { name: "Back to the runs" }).click();
  await heading(page, "Runs");
});

test("the page comes with a strict content security policy", async () => {
  const { headers } = await worker.request("GET", "/", { token: null });
  const policy = headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'; script-src 'self';.*require-trusted-types-for/);
  assert.doesNotMatch(policy, /unsafe|\*/);
});

test("after a key is rotated, old tabs take up the new key and never erase it", async (t) => {
  const newKey = "a-newer-key-0123456789abcdef";
  const first = await open(t, "", { key: null });
  await signInForGood(first, worker.key);
  const [early, late] = [await newTab(first), await newTab(first)];
  await heading(early, "Runs");
  await heading(late, "Runs");
  // This tab hears of the refusal only after the new key has been stored.
  const newKeyStored = Promise.withResolvers();
  await late.route("**/runs?*", (route) => newKeyStored.promise.then(() => route.continue()));

  await withVars(t, { API_KEY: newKey });
  await shows(first.getByRole("alert"), /no longer accepted/);
  await heading(early, "Sign in");
  await signInForGood(first, newKey);
  await heading(early, "Runs");
  const withNewKey = late.waitForResponse(
    (reply) => reply.ok() && reply.request().headers().authorization === `Bearer ${newKey}`,
  );
  newKeyStored.resolve();
  await withNewKey;
  await heading(await newTab(first), "Runs");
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
  await run.append(say("without a key"));
  await page.goto(`${worker.url}/#/runs/${run.runId}`);
  await shows(page.getByRole("main"), /without a key/);
});
