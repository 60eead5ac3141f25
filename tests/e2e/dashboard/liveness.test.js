// Whether a run's page tells the truth about its agent, and about its own lack of news.
import assert from "node:assert/strict";
import { test } from "node:test";
import { sh, supervise, together } from "../cli/support/index.js";
import { until } from "../support/index.ts";
import {
  button,
  FINISHED,
  heading,
  lane,
  NEEDS_APPROVAL,
  openTool,
  say,
  setUp,
  shows,
} from "./support.js";

const { worker, openRun } = await setUp();
const HOUR = 3_600_000;
const RECORD = /\/runs\/[^/]+\?verdict=true/;

const sentence = (page) => page.locator(".sentence");
const details = (page) => page.getByRole("complementary", { name: "Details" });
const titled = (page, pattern) =>
  until(async () => pattern.test(await page.title()), { describe: () => `the title ${pattern}` });

// These tests mostly wait, so they do that side by side.
together("a run's page", () => {
  test("a killed supervisor shows as a missed heartbeat before any warning", async (t) => {
    const body = { timeouts: { warning: "10m" } };

    // The command ends by itself when its supervisor has gone.
    const command = sh("echo up; while kill -0 $PPID 2>/dev/null; do sleep 0.2; done");
    const { run, cli } = await supervise(t, worker, command, { body });
    const page = await openRun(t, run);
    await shows(page.locator(".verdict h2"), /Working|Quiet/);

    cli.child.kill("SIGKILL");
    await heading(page, "No heartbeat");
    assert.equal((await run.record()).watchdog.warned, false);
    const countdowns = (await page.locator(".liveness").textContent()).match(
      /warning in \d+[smh]( \d+s)?/g,
    );
    assert.match(countdowns[0], /^warning in (1m|\d+s)/, "it counts down the heartbeat's 90 s");
    assert.deepEqual(countdowns, [countdowns[0], countdowns[0]], "the timeline agrees");
    await run.patch({ timeouts: { heartbeat: "1s" } });
    await heading(page, "Looks dead");
    await titled(page, /^Looks dead · /);
    await shows(lane(page, "Watchdog"), /warned.*failure in (9|10)m/);
  });

  test("a run that hangs and then dies reads as dead, until its agent returns", async (t) => {
    const run = await worker.createRun({ timeouts: { stall: "200ms", warning: "10m" } });
    await run.append(say("hm"));
    const page = await openRun(t, run);
    await heading(page, "Looks hung");
    await lane(page, "Watchdog").locator(".flag").waitFor();
    assert.equal(
      await lane(page, "Events").locator("i").count(),
      1,
      "a warning is no sign of life",
    );

    await run.heartbeat();
    await run.patch({ timeouts: { heartbeat: "200ms" } });
    await heading(page, "Looks dead");
    await shows(details(page), /Agentlost, heard .* ago/);
    assert.equal(await lane(page, "Heartbeat").locator(".beat").getAttribute("data-tone"), "bad");
    assert.doesNotMatch(await page.locator("main").innerText(), /alive|Looks hung/);

    await run.patch({ timeouts: { heartbeat: "10m", stall: "10m" } });
    await run.append(say("back"));
    await shows(page.locator(".verdict h2"), /Working|Quiet/);
  });

  test("an ended run says when its agent was heard, and not that it is alive", async (t) => {
    const run = await worker.createRun({ timeouts: { stall: "100ms", warning: "100ms" } });
    await run.append(say("hm"));
    const page = await openRun(t, run);
    await heading(page, "Failed");
    await shows(details(page), /Agentheard \d+s ago/);
    assert.doesNotMatch(await page.locator("main").innerText(), /alive/);
  });

  for (const [trouble, handle] of Object.entries({
    hangs: () => {},
    fails: (route) => route.fulfill({ status: 503, json: { code: "unavailable", error: "Down" } }),
  })) {
    test(`while the coordinator ${trouble}, the page says so and time stands still`, async (t) => {
      const run = await worker.createRun();
      await run.append(openTool("Bash"));
      const page = await openRun(t, run);
      await shows(lane(page, "Tools"), /Bash open/);
      const held = [];
      await page.route(RECORD, (route) => handle(route) ?? held.push(route));
      await heading(page, "No news");
      await titled(page, /^No news · /);
      await shows(sentence(page), /^Last known as “(Working|Quiet)”: Bash open/);

      const notice = page.getByRole("alert").filter({ hasText: "says nothing about the agent" });
      const ages = () => page.locator(".liveness, .facts").allInnerTexts();
      const before = await ages();
      for (let ticks = 0; ticks < 2; ticks++) {
        const text = await notice.textContent();
        await until(async () => (await notice.textContent()) !== text);
      }
      assert.deepEqual(await ages(), before);

      await page.unroute(RECORD);
      await Promise.allSettled(held.map((route) => route.continue()));
      await titled(page, /^(Working|Quiet) · /);
      assert.equal(await notice.count(), 0);
    });
  }

  test("Approve takes no click just after a notice has moved it", async (t) => {
    const run = await worker.createRun(NEEDS_APPROVAL);
    const reply = run.callTool("publish");
    const page = await openRun(t, run);
    await button(page, "Approve").click({ trial: true });
    // The click is sent from the page, so that it follows the move at once on a slow machine too.
    await button(page, "Approve").evaluate((approve) => {
      const { y } = approve.getBoundingClientRect();
      const observer = new MutationObserver(() => {
        if (approve.getBoundingClientRect().y === y) return;
        observer.disconnect();
        approve.dispatchEvent(
          new MouseEvent("click", { bubbles: true, cancelable: true, detail: 1 }),
        );
        window.hasClicked = true;
      });
      observer.observe(document.body, { childList: true, subtree: true });
    });
    await page.route(RECORD, (route) => route.abort());
    await until(() => page.evaluate(() => window.hasClicked));
    await page.unroute(RECORD);
    await heading(page, "Waiting");
    const [call] = await run.calls();
    assert.equal(call.state, "approval");
    await run.answer(call.callId, { approve: false });
    await reply;
  });

  test("on a settled run, a page that says it is trying does try again", async (t) => {
    const run = await worker.createRun();
    await run.append(FINISHED);
    await run.exit();
    const page = await openRun(t, run);
    await heading(page, "Completed");
    await page.route(RECORD, (route) => route.abort());
    const notice = page.getByRole("alert").filter({ hasText: "Still trying" });
    await notice.waitFor();
    assert.match(await page.title(), /^Completed · /, "an outcome does not go out of date");
    await page.unroute(RECORD);
    await notice.waitFor({ state: "detached" });
  });

  test("a wrong clock in the browser changes nothing", async (t) => {
    const run = await worker.createRun();
    await run.append(openTool("Bash"));
    const prepare = (page) => page.clock.setSystemTime(Date.now() + 3 * HOUR);
    const page = await openRun(t, run, { prepare });
    for (const error of [3 * HOUR, -48 * HOUR]) {
      await page.clock.setSystemTime(Date.now() + error);
      await page.waitForResponse(RECORD);
      await shows(sentence(page), /^Bash open for (\d+s|\dm).*warning in (5\dm|1h)\.$/);
      await shows(lane(page, "Tools"), /^Bash open (\d+s|\dm)/);
      await shows(lane(page, "Watchdog"), /tool clock.*warning in (5\dm|1h)$/);
      await shows(details(page), /Duration(\d+s|\dm).*Agentheard (\d+s|\dm)/);
    }
  });

  test("a hidden tab's title follows a change that is no event", async (t) => {
    const run = await worker.createRun({ title: "Hidden" });
    const page = await openRun(t, run, { prepare: (page) => page.clock.install() });
    await titled(page, /^Starting · Hidden/);
    // Headless Chromium never hides a tab, so the page is told that it is hidden.
    await page.evaluate(() => {
      Object.defineProperty(document, "hidden", { value: true });
      document.dispatchEvent(new Event("visibilitychange"));
    });
    await page.waitForResponse(RECORD);
    await run.heartbeat();
    await until(async () => {
      await page.clock.fastForward(2000);
      return /^(Working|Quiet) · Hidden/.test(await page.title());
    });
  });
});
