// The header, timeline, details and layout of a run's page.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Receiver, until } from "../support/index.ts";
import { custom } from "./log-events.js";
import {
  button,
  FINISHED,
  heading,
  LAPTOP,
  lane,
  NEEDS_APPROVAL,
  openTool,
  PHONE,
  say,
  setUp,
  shows,
} from "./support.js";

const runner = await Receiver.start();
after(() => runner.stop());
const { worker, open, openRun } = await setUp({ services: { RUNNER: runner } });

const result = (toolCallId, rest) => ({
  type: "TOOL_CALL_RESULT",
  toolCallId,
  content: "",
  ...rest,
});
const lines = (length) => Array.from({ length }, (_, n) => say(`line ${n}`, `m${n}`));
const tab = (page, name) => page.getByRole("tab", { name });

/** Waits until all of an element is in the window, with nothing clipping it. */
async function inSight(locator) {
  const share = (element) =>
    new Promise((resolve) => {
      new IntersectionObserver(([entry]) => resolve(entry.intersectionRatio)).observe(element);
    });
  const describe = () => `${locator} to be in sight`;
  await until(async () => (await locator.evaluate(share)) > 0.99, { describe });
}

test("the header names the run, and a viewer follows its retry and comes back", async (t) => {
  const run = await worker.createRun({ title: "<b>Fix</b>", owner: "acme & co", retries: 1 });
  await run.exit({ error: { code: "interrupted", message: "SIGTERM" } });
  const { retriedAs } = await run.record();
  const page = await open(t, `#/runs/${run.runId}?token=${run.viewerToken}`, { key: null });
  const header = page.locator(".run-head");
  await heading(page, "<b>Fix</b>");
  await shows(header, /Owner acme & co.*Retried as/);
  await header.getByRole("link").click();
  await shows(page.locator(".facts .id"), new RegExp(retriedAs));
  await shows(header, /Retry of/);
  await header.getByRole("link").click();
  await heading(page, "Failed");

  const app = await openRun(t, run);
  await app.getByRole("link", { name: "acme & co" }).click();
  await until(async () => (await app.locator("tbody tr").count()) === 2);
});

test("the timeline shows busy and idle, a loop, the budget, a nudge and a failed tool", async (t) => {
  const run = await worker.createRun({ budget: { tokens: 100 } });
  const repeats = Array.from({ length: 10 }, (_, n) => [
    openTool("Read", `r${n}`),
    { type: "TOOL_CALL_ARGS", toolCallId: `r${n}`, delta: "{}" },
    result(`r${n}`),
  ]);
  const body = [...repeats.flat(), custom("supervisor.processes", { busy: true })];
  await run.agent("events", { body, headers: { "runwarden-can": "message, interrupt" } });
  const page = await openRun(t, run);
  const flag = (kind) => lane(page, "Watchdog").locator(`[data-kind="${kind}"]`).waitFor();
  await flag("loop");
  await shows(lane(page, "Commands"), /^busy for/);
  await run.append([
    custom("supervisor.usage", { usage: [{ totalTokens: 90 }] }),
    openTool("Bash"),
  ]);
  await flag("budget");
  await run.append([
    result("Bash", { metadata: { isError: true } }),
    custom("supervisor.processes", { busy: false }),
  ]);
  await shows(lane(page, "Commands"), /^busy \d.*idle for/);
  await lane(page, "Tools").locator('[data-state="failed"], .failure').first().waitFor();

  await run.patch({ timeouts: { stall: "100ms", warning: "10m" } });
  await shows(lane(page, "Watchdog"), /interrupt in (9|10)m/);
  await run.patch({ timeouts: { warning: "100ms" } });
  await flag("nudge");
  await shows(page.locator(".facts"), /Nudges1 of 2 used/);
});

test("a backlog from a wrong clock keeps its durations, and subagents stay apart", async (t) => {
  const run = await worker.createRun();
  const start = Date.now() + 5 * 3_600_000;
  const step = (type, subagentRunId) => ({ type, stepName: "plan", subagentRunId });
  await run.append([
    { ...openTool("Build"), timestamp: start },
    result("Build", { timestamp: start + 90_000 }),
    { ...openTool("Test"), timestamp: start + 90_000 },
    result("Test", { timestamp: start + 120_000 }),
    step("STEP_STARTED", "a"),
    step("STEP_STARTED", "b"),
    step("STEP_FINISHED", "a"),
  ]);
  const page = await openRun(t, run);
  await shows(lane(page, "Tools"), /^Build 1m 30sTest 30s$/);
  const [build, tests] = await lane(page, "Tools")
    .locator(".bar")
    .evaluateAll((bars) => bars.map((bar) => bar.getBoundingClientRect().toJSON()));
  assert.ok(
    Math.abs(build.width / tests.width - 3) < 0.1 && Math.abs(build.right - tests.left) < 2,
  );
  await shows(lane(page, "Steps"), /^plan 0msplan open/);
});

test("on a laptop the verdict, a call, the newest line, the composer and usage all show", async (t) => {
  const run = await worker.createRun({ ...NEEDS_APPROVAL, budget: { tokens: "1M", usd: 5 } });
  const usage = [
    { model: "big", inputTokens: 400_000, cachedInputTokens: 1500, outputTokens: 9000 },
  ];
  const body = [custom("supervisor.usage", { usage, costUsd: 4.5 }), ...lines(100)];
  await run.agent("events", { body, headers: { "runwarden-can": "message" } });
  const page = await openRun(t, run, LAPTOP);
  await inSight(page.getByText("line 99"));
  await inSight(lane(page, "Watchdog"));
  const spending = page.getByRole("region", { name: "Usage" });
  await shows(spending, /409,000 of 1,000,000 \(40%\).*\$4\.50 of \$5\.00 \(90%\)/);
  await shows(spending, /big409,000Input400,000read from cache1,500Output9,000/);

  const reply = run.callTool("publish", { script: "echo\n".repeat(200) });
  await inSight(button(page, "Approve"));
  await run.append(say("the newest"));
  for (const part of [
    page.locator(".verdict"),
    page.getByText("the newest"),
    page.getByRole("tabpanel").getByRole("textbox"),
    ...(await page.getByRole("meter").all()),
  ]) {
    await inSight(part);
  }
  assert.equal(await page.getByRole("meter").count(), 2);
  await button(page, "Timeline").click();
  await lane(page, "Events").waitFor();
  await inSight(page.getByText("the newest"));
  assert.equal(await page.evaluate(() => document.documentElement.scrollHeight), 700);

  await run.answer((await run.call("approval")).callId, { approve: false });
  await reply;
  await run.append({ ...FINISHED, result: "All done here" });
  await page.getByText("All done here").waitFor();
  assert.equal((await page.locator("main").innerText()).split("All done here").length, 2);
});

test("the folded timeline is remembered, and tabs keep the conversation's place", async (t) => {
  const run = await worker.createRun();
  await run.append(lines(200));
  const page = await openRun(t, run, LAPTOP);
  await inSight(page.getByText("line 199"));
  await page.getByText("line 199").hover();
  await page.mouse.wheel(0, -100_000);
  await inSight(page.getByText("line 0", { exact: true }));
  await tab(page, "Conversation").press("ArrowRight");
  assert.equal(await page.locator(":focus").innerText(), "Files");
  await page.getByText("line 0", { exact: true }).waitFor({ state: "hidden" });
  await page.keyboard.press("ArrowRight");
  await page.getByText("line 0", { exact: true }).waitFor();
  await inSight(page.getByText("line 0", { exact: true }));

  await button(page, "Timeline").press("Enter");
  await page.reload();
  assert.equal(await button(page, "Timeline").getAttribute("aria-expanded"), "false");
  assert.equal(await page.locator(".timeline").count(), 0);
});

test("on a phone each part is a tab, and nothing overflows", async (t) => {
  const long = "w".repeat(200);
  const run = await worker.createRun({ threadId: long, owner: long, metadata: { long } });
  await run.append([
    openTool(long),
    custom("supervisor.usage", { usage: [{ model: long }] }),
    say("hello"),
  ]);
  const page = await openRun(t, run, PHONE);
  for (const [name, content] of [
    ["Details", page.getByRole("heading", { name: "Limits" })],
    ["Files", page.getByRole("tabpanel", { name: "Files" })],
    ["Timeline", lane(page, "Tools")],
  ]) {
    await tab(page, name).tap();
    await content.waitFor();
    const overflows = await page
      .locator("html, [role=tabpanel]")
      .evaluateAll((all) => all.filter((box) => box.scrollWidth > box.clientWidth).length);
    assert.equal(overflows, 0, name);
  }
  await lane(page, "Events").tap();
  await page.getByText("hello").waitFor();
});
