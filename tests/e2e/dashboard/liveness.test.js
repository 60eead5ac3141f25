import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../support/index.ts";
import { button, heading, NEEDS_APPROVAL, openTool, PHONE, say, setUp, shows } from "./support.js";

const { worker, openRun } = await setUp();
const sentence = (page) => page.locator(".sentence");
const lane = (page, name) => page.locator(`[data-lane="${name}"] .track`);

test("a silent tool with heartbeats is quiet, and its deadline is the tool's", async (t) => {
  const run = await worker.createRun({ timeouts: { stall: "2s", heartbeat: "10m" } });
  await run.append(openTool("Bash"));
  // The page speaks of a heartbeat only if the last contact is later than the last activity.
  await until(async () => {
    await run.heartbeat();
    const { agent, updatedAt } = await run.record();
    return agent.lastSeenAt > updatedAt;
  });
  const page = await openRun(t, run);
  await heading(page, "Quiet");
  await shows(sentence(page), /^Bash open for .*; last heartbeat .* ago; warning in 5\dm\.$/);
  await shows(lane(page, "Tools"), /Bash open/);
  await shows(lane(page, "Watchdog"), /tool clock.*warning in 5\dm/);
  await shows(lane(page, "Heartbeat"), /seen .* ago/);
});

test("a hung run shows its warning, and extending it from the keyboard saves it", async (t) => {
  const run = await worker.createRun({ timeouts: { stall: "200ms", warning: "10m" } });
  await run.append(say("hm"));
  const page = await openRun(t, run);
  await heading(page, "Looks hung");
  await shows(sentence(page), /warned \(stall\), fails in \dm/);
  await lane(page, "Watchdog").locator(".flag").waitFor();
  const bars = await lane(page, "Events")
    .locator("i")
    .evaluateAll((all) => all.map((i) => i.title));
  assert.match(bars.join("\n"), /^1 event at .*$/, "the warning is no sign of life");

  const focused = () => page.evaluate(() => document.activeElement.textContent.trim());
  for (let presses = 0; (await focused()) !== "Extend"; presses++) {
    assert.ok(presses < 10, "Tab never reaches Extend");
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor();
  // The page counts an extension from its last redraw, so wait for one that is after `before`.
  const before = Date.now();
  const drawn = await sentence(page).textContent();
  await until(async () => (await sentence(page).textContent()) !== drawn);
  for (const key of ["Tab", "ArrowRight", "Enter"]) await page.keyboard.press(key);
  await shows(sentence(page), /warning in (59m|1h)/);
  const { watchdog } = await run.record();
  assert.equal(watchdog.warned, false);
  assert.ok(watchdog.deadline >= before + 3_600_000);
  assert.equal(await focused(), "Extend");
});

test("a run whose heartbeats stopped looks dead, until they return", async (t) => {
  const run = await worker.createRun({ timeouts: { heartbeat: "200ms", warning: "10m" } });
  await run.heartbeat();
  const page = await openRun(t, run);
  await heading(page, "Looks dead");
  await shows(sentence(page), /agent lost, last heard .* ago; warned \(heartbeat\)/);
  await run.patch({ timeouts: { heartbeat: "10m" } });
  await run.append(say("back"));
  await shows(page.locator(".verdict h2"), /Working|Quiet/);
});

test("a wrong clock in the browser does not age the run", async (t) => {
  const run = await worker.createRun();
  await run.append(openTool("Bash"));
  const prepare = async (page) => {
    await page.clock.setSystemTime(Date.now() + 3 * 3_600_000);
    // Cloudflare's edge adds this header; workerd alone does not.
    await page.route("**/runs/**", async (route) => {
      const response = await route.fetch().catch(() => undefined);
      const headers = { ...response?.headers(), date: new Date().toUTCString() };
      await route.fulfill({ response, headers }).catch(() => {});
    });
  };
  await shows(sentence(await openRun(t, run, { prepare })), /^Bash open for \d+s.*warning in 59m/);
});

test("a call is approved with its arguments in sight, digit for digit", async (t) => {
  const run = await worker.createRun(NEEDS_APPROVAL);
  const page = await openRun(t, run);
  const body = '{"name":"publish","args":{"id":18446744073709551615,"to":"a\\u202eb"}}';
  const reply = run.callTool("publish", {}, { body });
  await heading(page, "Waiting");
  const card = page.getByRole("region", { name: "Call of publish" });
  await shows(card, /"id": 18446744073709551615,\s+"to": "a\\u202eb"/);
  await shows(lane(page, "Bridge calls"), /publish waiting/);
  await button(card, "Approve").click();
  await shows(card, /awaiting the app's answer/);
  await run.answer((await run.call("pending")).callId, { result: "ok" });
  assert.deepEqual((await reply).body, { result: "ok" });
  await card.waitFor({ state: "detached" });
});

test("on a phone, a call is denied with a reason and nothing overflows", async (t) => {
  const run = await worker.createRun({ threadId: "t".repeat(200), ...NEEDS_APPROVAL });
  await run.append([say("x".repeat(500)), openTool("y".repeat(150))]);
  const reply = run.callTool("publish", { text: "z".repeat(500) });
  const page = await openRun(t, run, PHONE);
  const width = () => page.evaluate(() => document.documentElement.scrollWidth);
  await button(page, "Deny").tap();
  assert.equal(await width(), PHONE.viewport.width);
  await page.getByLabel("Reason").fill("not today");
  await button(page.getByRole("dialog"), "Deny").tap();
  assert.match((await reply).body.error, /not today/);
  await page.getByRole("link", { name: "Runs", exact: true }).tap();
  await page.locator("tbody tr").first().waitFor();
  assert.equal(await width(), PHONE.viewport.width);
});

test("cancelling asks first, keeps its reason through an outage, and can be forced", async (t) => {
  const run = await worker.createRun({ timeouts: { grace: "10m" } });
  await run.heartbeat();
  const page = await openRun(t, run);
  await button(page, "Cancel").click();
  await page.getByLabel("Reason").fill("wrong branch");
  await worker.kill();
  await button(page, "Cancel run").click();
  await shows(page.getByRole("dialog"), /cannot be reached/);
  await worker.restart();
  await button(page, "Cancel run").click();
  await heading(page, "Stopping");
  assert.equal((await run.heartbeat()).stop.reason, "wrong branch");
  await button(page, "Cancel").click();
  await page.getByLabel("Force").check();
  await button(page, "Cancel run").click();
  await heading(page, "Aborted");
});

test("the theme follows the system, and can be switched for good", async (t) => {
  const page = await openRun(t, await worker.createRun(), { colorScheme: "dark" });
  const isDark = () =>
    page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
  assert.equal(await isDark(), true);
  await button(page, "Switch theme").click();
  await page.reload();
  await heading(page, "Starting");
  assert.equal(await isDark(), false);
});
