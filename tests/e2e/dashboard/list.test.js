// The tests share one coordinator, and each builds on the runs that those before it left.
import assert from "node:assert/strict";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { start } from "../people/support.js";
import { Receiver, ROOT, until } from "../support/index.ts";
import { FINISHED, heading, NEEDS_APPROVAL, PHONE, say, setUp, shows } from "./support.js";

const { worker, open } = await setUp();
const HOUR = 3_600_000;

const results = (page) => page.getByRole("region", { name: "Runs", exact: true });
const needs = (page) => page.getByRole("region", { name: "Needs a person" });
const names = (scope) => scope.locator("tbody strong");
const link = (scope, name) => scope.getByRole("link", { name, exact: true });
const row = (page, run) => results(page).locator(`[data-run="${run.runId}"]`);
const opens = (page, run) => page.waitForURL(`${worker.url}/#/runs/${run.runId}`);
const focused = (page) => page.evaluate(() => document.activeElement.textContent);
const indexed = (query, count) =>
  until(async () => (await worker.get(`/runs?limit=1000&${query}`)).runs.length === count);

/** Headless Chromium hides no tab. Showing one also makes the page read everything at once. */
const setHidden = (page, value) =>
  page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, value);

async function search(page, text) {
  await page.getByRole("searchbox").fill(text);
  await page.keyboard.press("Enter");
}

async function warnedRun(body) {
  const run = await worker.createRun({ ...body, timeouts: { stall: "100ms", warning: "1h" } });
  await run.append(say("hi"));
  await run.until((record) => record.watchdog.warned);
  return run;
}

/** Runs the empty list's command in bash, types the key, and gives the run that it made. */
async function followAdvice(page, pattern) {
  await shows(page.locator("pre"), pattern);
  const command = await page.locator("pre").textContent();
  const HOME = join(worker.storage, crypto.randomUUID());
  mkdirSync(HOME);
  const binary = process.env.RUNWARDEN_BIN ?? join(ROOT, "target/release/runwarden");
  symlinkSync(binary, join(HOME, "runwarden"));
  const PATH = `${HOME}:${process.env.PATH}`;
  const env = { HOME, PATH, RUNWARDEN_URL: undefined, RUNWARDEN_API_KEY: undefined };
  const shell = start(worker, ["--norc", "-c", command], { program: "bash", env });
  shell.child.stdin.end(`${worker.key}\n`);
  const { code, stderr } = await shell.done;
  assert.equal(code, 0, stderr);
  return until(async () => (await worker.get("/runs")).runs[0]);
}

test("the empty list's command works as pasted, with a runner and without", async (t) => {
  const runner = await Receiver.start();
  t.after(() => runner.stop());
  await worker.restart({ services: { RUNNER: runner } });
  const { runId } = await followAdvice(await open(t, ""), /curl/);
  await runner.waitFor((launch) => launch.text.includes("Say hello"));
  await worker.request("POST", `/runs/${runId}/cancel`, { body: { force: true } });
  await until(async () => (await worker.request("DELETE", `/runs/${runId}`)).status === 204);
  await indexed("", 0);

  await worker.restart({ services: {} });
  const page = await open(t, "");
  await followAdvice(page, /runwarden run/);
  await shows(results(page).locator("tbody tr"), /^CompletedFirst run/);
});

const runs = {};

test("what needs a person leads every page and tab, however old it is", async (t) => {
  runs.hung = await warnedRun({ threadId: "hung" });
  runs.asks = await worker.createRun({ threadId: "asks & waits", ...NEEDS_APPROVAL });
  runs.ended = await worker.createRun({ threadId: "ended", ...NEEDS_APPROVAL });
  for (const run of [runs.asks, runs.ended]) {
    // The call is cut off when the coordinator stops.
    run.callTool("publish").catch(() => {});
    await run.call("approval");
  }
  await runs.ended.append({ type: "RUN_ERROR", message: "gave up" });
  runs.many = [];
  for (let n = 0; n < 52; n++) {
    runs.many.push(await worker.createRun({ threadId: `many-${n}`, timeouts: { connect: "1h" } }));
  }
  await indexed("phase=starting", 52);

  const read = new Set();
  const prepare = (page) => page.on("request", (r) => read.add(new URL(r.url()).pathname));
  const page = await open(t, "#/?status=completed", { prepare });
  await shows(names(results(page)), /^First run$/);
  await shows(needs(page).locator(".pill"), /^1 warned\n2 waiting\nLooks hung\nFailed, waiting\nW/);
  await until(async () => (await page.title()) === "(3) Runs · Runwarden");
  await link(page, "Warned").click();
  await shows(names(results(page)), /^hung$/);
  await link(page, "2 waiting").click();
  await shows(names(results(page)), /^ended\nasks & waits$/);
  await link(page, "Aborted").click();
  await heading(page, "No run matches");
  await link(page, "Show all runs").press("Enter");
  await page.getByLabel("Phase").selectOption("starting");

  await until(() => read.has(runs.many[51].path));
  assert.ok(!read.has(runs.many[2].path), "only the rows on screen are read");
  await link(page, "Older").scrollIntoViewIfNeeded();
  await until(() => read.has(runs.many[2].path));
  await link(page, "Older").press("Enter");
  await shows(names(results(page)), /^many-1\nmany-0$/);
  await shows(names(needs(page)), /^hung\nended\nasks & waits$/);
  await shows(page.locator(":focus strong"), /^many-1\nmany-0$/);
});

test("rows show title, owner, cost and verdict, whatever the browser's clock says", async (t) => {
  const usage = (costUsd) => ({
    type: "CUSTOM",
    name: "supervisor.usage",
    value: { usage: [{ model: "m", inputTokens: 1, outputTokens: 1 }], costUsd },
  });
  const done = await worker.createRun({ title: "Done <b>", owner: "a & b" });
  await done.append([usage(1.5), FINISHED]);
  runs.live = await worker.createRun({ title: "Fix the build", owner: "a & b" });
  await runs.live.append([say("hi"), usage(0.25)]);
  await indexed("status=completed", 2);
  for (const wrongBy of [5 * HOUR, -5 * HOUR]) {
    const prepare = (page) => page.clock.setSystemTime(Date.now() + wrongBy);
    const page = await open(t, "", { prepare });
    await link(row(page, done), "a & b").click();
    await shows(names(results(page)), /^Fix the build\nDone <b>$/);
    await shows(results(page).locator("td.cost"), /^\$0\.25\n\$1\.50$/);
    await shows(row(page, runs.live), /^(Working|Quiet).*warning in/);
    await shows(results(page).locator("td:is(.age, .activity)"), /^([\dms ]+(ago)?\n?){4}$/);
    // A clock that is behind would make every age zero.
    await shows(row(page, done).locator(".age"), /^[1-9]/);
    await page.getByRole("link", { name: "Owner a & b" }).click();
    await shows(names(results(page)), /many-51/);
  }
});

test("one box finds a run by id, link, short id, title, thread or owner", async (t) => {
  const hash = "ab".repeat(20);
  await (await worker.createRun({ threadId: hash })).append(FINISHED);
  const sent = [];
  const prepare = (page) =>
    page.on("request", (r) => sent.push(r.url(), JSON.stringify(r.headers())));
  const page = await open(t, "#/?status=failed", { prepare });
  const [old] = runs.many;
  await shows(names(results(page)), /^ended$/);
  await page.keyboard.press("/");
  await page.keyboard.type(` "${old.runId.slice(-8).toUpperCase()}"\n`);
  await shows(names(results(page)), /^many-0$/);
  for (const [text, found] of [
    ["asks & waits", /^asks & waits$/],
    ["'a & b'", /^Fix the build\nDone <b>$/],
    ["THE BUILD", /^Fix the build$/],
    [hash, /^(ab){20}$/],
  ]) {
    await search(page, text);
    await shows(names(results(page)), found);
  }
  await search(page, "0badc0de");
  await shows(page.getByRole("main"), /No run matches.*short id.*newest 1,000 runs/);

  const shared = `${worker.url}/#/runs/${old.runId}?token=${old.viewerToken}`;
  await search(page, shared.replace(old.runId, old.runId.slice(0, 20)));
  assert.match(await page.getByRole("searchbox").evaluate((it) => it.validationMessage), /whole/);
  for (const text of [` ${old.runId.slice(4).toUpperCase()}.`, shared]) {
    await search(page, text);
    await opens(page, old);
    await heading(page, "many-0");
    await page.goBack();
  }
  const kept = await page.evaluate(() =>
    JSON.stringify([localStorage, sessionStorage, navigation.entries().map(({ url }) => url)]),
  );
  assert.ok(![kept, ...sent].join().includes(old.viewerToken));
});

test("a short id finds a run that this tab has listed, though it is not recent", async (t) => {
  const page = await open(t, "#/?threadId=many-0");
  await shows(names(results(page)), /^many-0$/);
  // This stands in for a thousand newer runs.
  await page.route("**/runs?limit=1000", (route) =>
    route.continue({ url: `${worker.url}/runs?limit=2` }),
  );
  await search(page, runs.many[0].runId.slice(-8));
  await shows(page.getByRole("main"), /many-0.*A short id/);
});

test("going back to the list keeps the filter, the page, the position and the focus", async (t) => {
  const { cursor } = await worker.get("/runs?phase=starting&limit=3");
  const page = await open(t, `#/?${new URLSearchParams({ phase: "starting", cursor })}`);
  const target = row(page, runs.many[20]);
  await target.scrollIntoViewIfNeeded();
  const place = async () => [page.url(), (await target.boundingBox()).y];
  const before = await place();
  for (const goBack of [
    () => link(page, "Runs").click(),
    () => link(page, "Runwarden").click(),
    () => page.goBack(),
  ]) {
    await target.getByRole("link").click();
    await heading(page, "many-20");
    await goBack();
    await until(async () => (await focused(page)).startsWith("many-20 "));
    assert.deepEqual(await place(), before);
  }
});

test("rows hold still under the mouse, and a tap on one that has just moved is ignored", async (t) => {
  const page = await open(t, "#/?owner=moves", { viewport: { width: 1366, height: 900 } });
  const first = await worker.createRun({ threadId: "first", owner: "moves" });
  const { x, y } = await row(page, first).boundingBox();
  await page.mouse.move(x + 400, y + 20);
  await worker.createRun({ threadId: "second", owner: "moves" });
  const warned = await warnedRun({ threadId: "above" });
  await shows(needs(page).locator("header"), /2 warned/);
  await shows(page.getByRole("main"), /holds still/);
  await page.mouse.click(x + 400, y + 20);
  await opens(page, first);

  await page.mouse.move(0, 0);
  await page.goBack();
  await shows(names(results(page)), /^second\nfirst$/);
  // The tap has to come in the instant after the move, so the page makes it.
  await results(page).evaluate((section) => {
    const observer = new MutationObserver(() => {
      const top = section.querySelector("tbody a");
      if (!top.textContent.startsWith("third")) return;
      observer.disconnect();
      const tap = new MouseEvent("click", { bubbles: true, cancelable: true, detail: 1 });
      window.tapped = top.dispatchEvent(tap) ? "followed" : "ignored";
    });
    observer.observe(section, { childList: true, subtree: true });
  });
  const third = await worker.createRun({ threadId: "third", owner: "moves" });
  assert.equal(await until(() => page.evaluate(() => window.tapped)), "ignored");
  assert.match(await focused(page), /^first /);
  await until(async () => {
    if (page.url().includes(third.runId)) return true;
    await row(page, third).getByRole("link").first().click();
  });
  await warned.cancel({ force: true });
});

test("a hidden tab's title stays true, and its rows are not read", async (t) => {
  await indexed("warned=true", 1);
  const page = await open(t, "", { prepare: (page) => page.clock.install() });
  const titled = (title) =>
    until(async () => {
      await page.clock.fastForward(2000);
      return (await page.title()) === `${title} · Runwarden`;
    });
  await titled("(3) Runs");
  await setHidden(page, true);
  runs.later = await warnedRun({ threadId: "later" });
  const read = [];
  page.on("request", (request) => read.push(new URL(request.url()).pathname));
  await titled("(4) Runs");
  await page.route("**/runs?*", (route) => route.abort());
  await titled("No news · Runs");
  assert.ok(!read.includes(runs.later.path));
});

test("on a phone, the tabs and every row fit the screen", async (t) => {
  const run = await worker.createRun({ title: "long ".repeat(50), owner: "x".repeat(200) });
  const page = await open(t, "", PHONE);
  await row(page, run).scrollIntoViewIfNeeded();
  await shows(row(page, run), /warning in/);
  const tooWide = await page
    .locator("main :is(td, a, input, select)")
    .evaluateAll((all) => all.filter((it) => it.getBoundingClientRect().right > 375).length);
  assert.equal(tooWide, 0);
  const countdown = row(page, run).getByText("warning in");
  assert.ok(await countdown.evaluate((it) => it.scrollWidth <= it.clientWidth));
  assert.ok((await page.getByRole("searchbox").boundingBox()).width > 200);
  const heading = await page.getByRole("heading", { name: "Runs" }).boundingBox();
  assert.ok(heading.width > heading.height, "the search box leaves the heading on one line");
  await row(page, run).locator("strong").tap();
  await opens(page, run);
});

test("a row whose record hangs or fails has no news, and the others go on", async (t) => {
  const page = await open(t, `#/?threadId=${runs.live.threadId}`);
  const live = row(page, runs.live);
  const record = `**${runs.live.path}?*`;
  for (const answer of [() => {}, (route) => route.fulfill({ status: 500 })]) {
    await shows(live, /warning in/);
    const asked = [];
    await page.route(record, (route) => asked.push(route) && answer(route));
    await setHidden(page, false);
    await shows(live, /^No news.*No news from the coordinator.*nothing about the agent/);
    await shows(live.locator(".activity"), /^$/);
    await shows(needs(page), /Looks hung/);
    // Taking the route away lets a request that it held go on.
    await page.unroute(record);
    await setHidden(page, false);
  }
});

test("a coordinator that hangs or is down is named, and the list is kept", async (t) => {
  const page = await open(t, "#/?threadId=many-1", { prepare: (page) => page.clock.install() });
  await shows(names(results(page)), /many-1/);
  let hangs = true;
  await page.route("**/runs?*", (route) => hangs || route.continue());
  await setHidden(page, false);
  await shows(page.getByRole("alert"), /No news from the coordinator for.*slow to answer/);
  hangs = false;
  await page.clock.fastForward(20_000);
  await page.getByRole("alert").waitFor({ state: "detached" });

  await worker.kill();
  await setHidden(page, false);
  await shows(page.getByRole("alert"), /cannot be reached.*nothing about the agent/);
  await shows(row(page, runs.many[1]), /^No newsmany-1/);
  await worker.restart();
  await page.getByRole("alert").waitFor({ state: "detached" });
});

test("a bad filter in the address is explained", async (t) => {
  const page = await open(t, "#/?status=finished");
  await shows(page.getByRole("alert"), /^The runs cannot be listed.*status/);
});
