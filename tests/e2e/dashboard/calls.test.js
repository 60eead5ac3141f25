import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { until } from "../support/index.ts";
import {
  ask,
  card,
  dialog,
  focused,
  holdNext,
  interceptNext,
  loseReply,
  loseRequest,
  results,
  spotOf,
  stateOf,
} from "./steering.js";
import { button, heading, LAPTOP, NEEDS_APPROVAL, PHONE, setUp, shows } from "./support.js";

const { worker, open, openRun } = await setUp();
const states = async (run) => (await run.calls()).map(({ state }) => state);
const ending = (page) => card(page).locator(".ending");

async function withCalls(t, names, options = LAPTOP) {
  const run = await worker.createRun({ timeouts: { heartbeat: "1h" } });
  const calls = [];
  for (const name of names) calls.push(await ask(run, name));
  return { run, calls, page: await openRun(t, run, options) };
}

describe("waiting calls", { concurrency: 3 }, () => {
  test("no number of clicks or Enters approves the next call", async (t) => {
    const { run, page } = await withCalls(t, ["first", "second", "third"]);
    const spot = await spotOf(button(page, "Approve"));
    await page.mouse.dblclick(...spot);
    await shows(ending(page), /^You approved first\.$/);
    await spotOf(button(page, "Show next call"));
    await page.mouse.click(...spot, { clickCount: 3 });
    assert.deepEqual(await states(run), ["done", "approval", "approval"]);

    await button(page, "Show next call").press("Enter");
    await heading(page, "second");
    assert.equal(await focused(page), "Waiting calls");
    await spotOf(button(page, "Approve"));
    await button(page, "Approve").focus();
    await page.keyboard.down("Enter");
    await shows(ending(page), /^You approved second\.$/);
    await spotOf(button(page, "Show next call"));
    for (let repeats = 0; repeats < 3; repeats++) await page.keyboard.down("Enter");
    await page.keyboard.up("Enter");
    for (let presses = 0; presses < 3; presses++) await page.keyboard.press("Enter");
    assert.equal(await focused(page), "Waiting calls");
    await shows(card(page).getByRole("listitem"), /^firstapproved\nsecondapproved\nthird$/);
    assert.deepEqual(await states(run), ["done", "done", "approval"]);
  });

  test("a colleague's answer or a timeout stays in the call's place", async (t) => {
    const { run, calls, page } = await withCalls(t, ["first", "second"]);
    const spot = await spotOf(button(page, "Approve"));
    await shows(card(page), /The agent asks permission.*times out in \d/);
    await run.answer(calls[0].callId, { approve: false, reason: "too risky" });
    await shows(ending(page), /^Someone else denied first: too risky\.$/);
    await page.mouse.click(...spot);
    await button(page, "Show next call").click();
    await heading(page, "second");
    await run.patch({ timeouts: { answer: "1ms" } });
    await shows(ending(page), /^The call of second timed out: nobody approved it/);

    await run.patch({ timeouts: { answer: "1h" } });
    await card(page).getByRole("region", { name: "Arguments" }).waitFor({ state: "hidden" });
    await ask(run, "third");
    await heading(page, "third");
    assert.deepEqual(await states(run), ["failed", "failed", "approval"]);
  });

  test("a button that has just appeared or moved takes no click", async (t) => {
    // The page's clock is stopped, so that the test's own speed does not matter.
    const prepare = (page) => page.clock.install();
    const { run, page } = await withCalls(t, ["first", "second"], { ...LAPTOP, prepare });
    const clickAtOnce = () => button(page, "Approve").click({ force: true });
    const sent = [];
    page.on("request", (request) => request.method() === "POST" && sent.push(request.url()));
    await spotOf(button(page, "Approve"));
    await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 5000);
    await card(page).evaluate((element) => element.style.setProperty("margin-top", "40px"));
    await clickAtOnce();
    await card(page).getByRole("button", { name: "second" }).click();
    await heading(page, "second");
    await clickAtOnce();
    await button(page, "Approve").press("Enter");
    await page.clock.resume();
    await button(page, "Approve").click();
    await shows(ending(page), /^You approved second\.$/);
    assert.equal(sent.length, 1);
    assert.deepEqual(await states(run), ["approval", "done"]);
  });

  test("a denial that lost to an approval says so, also after its dialog and page have gone", async (t) => {
    const { run, calls, page } = await withCalls(t, ["first", "second"]);
    const { held, release } = await holdNext(page, "POST");
    await button(page, "Deny").click();
    await button(dialog(page), "Deny").click();
    await held;
    await page.keyboard.press("Escape");
    await run.answer(calls[0].callId, { approve: true });
    await page.getByRole("link", { name: "Runs", exact: true }).click();
    await card(page).waitFor({ state: "detached" });
    await release();
    await shows(
      results(page),
      /Your denial of first came too late, and did nothing\. Someone else approved first\./,
    );
    assert.equal(await results(page).getAttribute("aria-live"), "polite");

    await results(page).getByRole("link").click();
    await button(page, "Deny").click();
    await page.getByLabel("Reason").fill("no");
    await run.answer(calls[1].callId, { approve: true });
    await shows(dialog(page), /Someone else approved second\./);
    assert.ok(await button(dialog(page), "Deny").isDisabled());
    await page.keyboard.press("Escape");
    await until(async () => (await focused(page)) === "Waiting calls");
    await button(results(page), "Dismiss").click();
    await shows(results(page), /^$/);
  });

  test("an answer with no reply is said to be unknown, until the page has found out", async (t) => {
    const { run, page } = await withCalls(t, ["first"]);
    await interceptNext(page, "POST", loseRequest);
    await button(page, "Approve").click();
    await shows(results(page), /Your approval of first did not arrive\. The call still waits\./);

    const reads = /calls\?cursor/;
    await page.route(reads, loseRequest);
    await interceptNext(page, "POST", loseReply);
    await button(page, "Approve").click();
    await shows(results(page), /may or may not have arrived.*Finding out/);
    await page.unroute(reads);
    await shows(ending(page), /^The call of first was approved\.$/);
    assert.deepEqual(await states(run), ["done"]);
  });

  test("a host tool is approved with its arguments as they were sent, and then answered", async (t) => {
    const run = await worker.createRun(NEEDS_APPROVAL);
    const args = String.raw`{"n":[18446744073709551615,1.10,1e400,-0,"1"],"to":"a\u202eb U+202E","to":"日本語 👩‍💻","sh":"cd \"x\"\r\n\u001b[8mrm\u00a0-rf"}`;
    const reply = run.callTool("publish", {}, { body: `{"name":"publish","args":${args}}` });
    const page = await openRun(t, run, LAPTOP);
    await shows(card(page), /Host tool awaiting approval/);
    await card(page)
      .getByRole("button", { name: /^Show all: \d+ more lines$/ })
      .click();
    assert.deepEqual(await dialog(page).locator("[data-kind]").allTextContents(), [
      "n: [",
      "18446744073709551615",
      "1.10",
      "1e400",
      "-0",
      '"1"',
      "]",
      'to: "aU+202Eb U+202E"',
      'to: repeated key"日本語 👩‍💻"',
      "sh: text of 2 lines",
      'cd "x"CR',
      "ESC[8mrmNBSP-rf",
    ]);
    assert.deepEqual(await dialog(page).locator(".hidden-character").allTextContents(), [
      "U+202E",
      "CR",
      "ESC",
      "NBSP",
    ]);
    await page.keyboard.press("Escape");

    await button(page, "Approve").dblclick();
    await button(page, "Show next call").click();
    await button(page, "Answer").click();
    await page.getByLabel("JSON").check();
    await dialog(page).getByRole("textbox").fill("{oops");
    await button(page, "Send answer").click();
    await shows(dialog(page), /That is not JSON/);
    await dialog(page).getByRole("textbox").fill(' {"id": 18446744073709551615, "v": 1.10}\n');
    await button(page, "Send answer").click();
    assert.equal((await reply).text, '{"result":{"id":18446744073709551615,"v":1.10}}');
    await shows(ending(page), /^You answered publish\.$/);
  });

  test("many and huge calls are all listed, and leave the conversation in sight", async (t) => {
    const run = await worker.createRun({ timeouts: { heartbeat: "1h" } });
    const huge = JSON.stringify({ script: "echo one more line of this script\n".repeat(65_000) });
    for (let n = 0; n < 30; n++) await ask(run, `tool${n}`, n < 2 ? huge : "{}");
    assert.ok((await worker.get(`${run.path}/calls?state=approval`)).cursor, "one page holds all");
    const page = await openRun(t, run, LAPTOP);
    await shows(card(page), /30 calls waiting/);
    const box = await card(page).boundingBox();
    assert.ok(box.y + box.height < 480, `the card ends at ${box.y + box.height}`);
    assert.ok((await card(page).locator("*").count()) < 3000);
    await card(page)
      .getByRole("button", { name: /^Show all: 64,99\d more lines$/ })
      .click();
    await button(page, "Next part").click();
    await shows(dialog(page).getByRole("status"), /^Part 2 of 163\. Scroll for \d+ more lines\.$/);
  });

  test("questions are answered by their text, or declined", async (t) => {
    const run = await worker.createRun({ timeouts: { heartbeat: "1h" } });
    const options = (...labels) => labels.map((label) => ({ label, description: `Use ${label}` }));
    const questions = [
      { question: "Which store?", header: "Store", options: options("SQLite", "Postgres") },
      { question: "Which checks?", multiSelect: true, options: options("Lint", "Types", "Fuzz") },
    ];
    const first = await ask(run, undefined, JSON.stringify({ questions }));
    const second = await ask(run, undefined, '{"ask":"Go on?"}');
    const page = await openRun(t, run, LAPTOP);
    await shows(card(page), /The agent asks you.*Which store\? SQLite · Postgres/);
    await button(page, "Answer").click();
    await page.getByLabel("Postgres").check();
    await button(page, "Send answer").click();
    await shows(dialog(page), /“Which checks\?” has no answer yet/);
    await page.getByLabel("Lint").check();
    await page.getByLabel("Your own words").last().fill(" and the docs ");
    await page.keyboard.press("Enter");
    await shows(ending(page), /^You answered the question\.$/);
    assert.deepEqual((await stateOf(run, first)).result, {
      "Which store?": "Postgres",
      "Which checks?": ["Lint", "and the docs"],
    });

    await button(page, "Show next call").click();
    await shows(card(page), /ask: "Go on\?"/);
    await button(page, "Decline").click();
    await button(dialog(page), "Decline").click();
    await shows(ending(page), /^You declined the question/);
    assert.equal((await stateOf(run, second)).error, "The user declined to answer.");
  });

  test("an MCP form is checked, and answered in its fields' own types", async (t) => {
    const run = await worker.createRun({ timeouts: { heartbeat: "1h" } });
    const properties = { count: { type: "integer", title: "How many" } };
    const form = { message: "Seats?", requestedSchema: { properties, required: ["count"] } };
    const asked = await ask(run, undefined, JSON.stringify(form));
    const page = await openRun(t, run, LAPTOP);
    await button(page, "Answer").click();
    await page.getByLabel("Your answer").fill("1.5");
    await button(page, "Send answer").click();
    await shows(dialog(page), /“How many” needs a whole number/);
    await page.getByLabel("Your answer").fill(" 12 ");
    await button(page, "Send answer").click();
    await shows(ending(page), /^You answered the question\.$/);
    assert.deepEqual((await stateOf(run, asked)).result, { count: 12 });
  });

  test("choices and addresses that look alike are told apart", async (t) => {
    const run = await worker.createRun({ timeouts: { heartbeat: "1h" } });
    const properties = { branch: { enum: ["main", "ma\u200bin"] } };
    const form = { url: "https://exa\u200bmple.test", requestedSchema: { properties } };
    const asked = await ask(run, undefined, JSON.stringify(form));
    const page = await openRun(t, run, LAPTOP);
    await shows(card(page), /exaU\+200Bmple\.test.*main · maU\+200Bin/);
    await button(page, "Answer").click();
    await page.getByLabel("U+200B").check();
    await button(page, "Send answer").click();
    await shows(ending(page), /^You answered the question\.$/);
    assert.deepEqual((await stateOf(run, asked)).result, { branch: "ma\u200bin" });
  });

  test("a secret is typed unseen, with a word on who can read it", async (t) => {
    const run = await worker.createRun({ timeouts: { heartbeat: "1h" } });
    const questions = [{ question: "Passphrase?", isSecret: true }];
    const asked = await ask(run, undefined, JSON.stringify({ questions }));
    const page = await openRun(t, run, LAPTOP);
    await button(page, "Answer").click();
    await shows(dialog(page), /the run's viewers can read it/);
    assert.equal(await page.getByLabel("Your answer").getAttribute("type"), "password");
    await page.getByLabel("Your answer").fill("open sesame");
    await button(page, "Send answer").click();
    await shows(ending(page), /^You answered the question\.$/);
    assert.deepEqual((await stateOf(run, asked)).result, { "Passphrase?": "open sesame" });
  });

  test("on a phone, a double tap answers one call, and nothing overflows", async (t) => {
    const { run, calls, page } = await withCalls(t, ["y".repeat(120), "second", "third"], PHONE);
    const width = () => page.evaluate(() => document.documentElement.scrollWidth);
    const doubleTap = async (target) => {
      const spot = await spotOf(target);
      await page.touchscreen.tap(...spot);
      await page.touchscreen.tap(...spot);
    };
    await page.touchscreen.tap(...(await spotOf(button(page, "Deny"))));
    await page.getByLabel("Reason").fill("not today");
    assert.equal(await width(), PHONE.viewport.width);
    await doubleTap(button(dialog(page), "Deny"));
    await shows(ending(page), /^You denied y+…: not today\.$/);
    assert.match((await stateOf(run, calls[0])).error, /not today/);
    await page.touchscreen.tap(...(await spotOf(button(page, "Show next call"))));
    await doubleTap(button(page, "Approve"));
    await shows(ending(page), /^You approved second\.$/);
    assert.deepEqual(await states(run), ["failed", "done", "approval"]);
    assert.equal(await width(), PHONE.viewport.width);
  });

  test("a viewer sees a call and its outcome, and can answer nothing", async (t) => {
    const run = await worker.createRun({ timeouts: { heartbeat: "1h" } });
    const call = await ask(run, "Bash", '{"command":"ls"}');
    const page = await open(t, `#/runs/${run.runId}?token=${run.viewerToken}`, { key: null });
    await shows(card(page), /command: "ls"/);
    assert.deepEqual(await card(page).getByRole("button").allTextContents(), ["Show all"]);
    await run.answer(call.callId, { approve: true });
    await shows(ending(page), /^Someone else approved Bash\.$/);
  });
});
