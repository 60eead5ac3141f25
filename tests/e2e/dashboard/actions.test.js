import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { check } from "../support/api.ts";
import { Receiver, until } from "../support/index.ts";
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
} from "./steering.js";
import { button, FINISHED, heading, LAPTOP, setUp, shows } from "./support.js";

const runner = await Receiver.start();
after(() => runner.stop());
const { worker, open, openRun } = await setUp({ services: { RUNNER: runner } });
const composer = (page) => page.getByRole("region", { name: "Write to the agent" });
const field = (page) => composer(page).getByRole("textbox");
const isEmpty = (page) => until(async () => (await field(page).inputValue()) === "");
const messages = async (run) => (await worker.get(`${run.path}/messages`)).messages;
const LOST = { code: 1, error: { code: "supervisor_lost", message: "The sandbox went away" } };

async function talkingRun(can = "message, interrupt") {
  const run = await worker.createRun({ timeouts: { heartbeat: "1h", grace: "10m" } });
  await check(run.agent("heartbeat", { headers: { "runwarden-can": can } }));
  return run;
}

describe("actions", { concurrency: 3 }, () => {
  test("with two clocks out, extending from the keyboard gains 15 minutes", async (t) => {
    const timeouts = { stall: "200ms", heartbeat: "300ms", warning: "10m" };
    const run = await worker.createRun({ timeouts });
    await run.heartbeat();
    await run.until(({ watchdog, agent }) => watchdog.warned && agent.state === "lost");
    const page = await openRun(t, run, LAPTOP);
    await button(page, "Extend").press("Enter");
    assert.equal(await dialog(page).getByRole("combobox").inputValue(), "");
    await spotOf(button(dialog(page), "Extend"));
    const before = Date.now();
    await page.keyboard.press("Enter");
    await shows(
      results(page),
      /^Extended by 15m: (?=.*stall from 200ms to 15m)(?=.*heartbeat from 300ms to 15m)/,
    );
    const { watchdog } = await run.record();
    assert.equal(watchdog.warned, false);
    assert.equal(watchdog.clocks.length, 2);
    for (const { clock, deadline } of watchdog.clocks)
      assert.ok(deadline >= before + 900_000, clock);
    await until(async () => (await focused(page)) === "Extend");
  });

  test("a waiting call and the run are extended once, although the reply is lost", async (t) => {
    const run = await worker.createRun({ timeouts: { heartbeat: "1h", answer: "10m", run: "5m" } });
    const { deadline } = await ask(run, "Bash");
    const page = await openRun(t, run, LAPTOP);
    await interceptNext(page, "PATCH", loseReply);
    await button(page, "Extend").click();
    await button(dialog(page), "Extend").click();
    await shows(
      results(page),
      /^The run was extended: (?=.*answer from 10m to 25m)(?=.*run from 5m to 20m)/,
    );
    await shows(card(page), /times out in 2\dm/);
    assert.equal((await run.call("approval")).deadline, deadline + 900_000);
  });

  test("cancelling asks first, keeps its reason through a failure, and can be forced", async (t) => {
    const run = await talkingRun();
    const page = await openRun(t, run, LAPTOP);
    await interceptNext(page, "POST", loseRequest);
    await button(page, "Cancel").focus();
    await page.keyboard.down("Enter");
    await spotOf(button(page, "Cancel run"));
    await page.keyboard.down("Enter");
    await page.keyboard.up("Enter");
    await page.getByLabel("Reason").fill("wrong branch");
    await button(page, "Cancel run").click();
    await shows(dialog(page), /The cancellation did not arrive/);
    await button(page, "Cancel run").click();
    await heading(page, "Stopping");
    assert.equal((await run.heartbeat()).stop.reason, "wrong branch");
    await shows(composer(page), /is stopping, so it takes no more messages/);
    await button(page, "Cancel").click();
    await page.getByLabel("Force").check();
    await button(page, "Cancel run").click();
    await shows(results(page), /The run is aborted/);
    await until(async () => (await focused(page)) === "Actions");
  });

  test("the click that closes a dialog does not fall through to the page", async (t) => {
    const page = await openRun(t, await talkingRun(), LAPTOP);
    await button(page, "Cancel").click();
    const spot = await spotOf(button(dialog(page), "Close"));
    const clicked = await page.evaluateHandle(() => {
      const targets = [];
      document.addEventListener("click", ({ target }) => targets.push(target.textContent));
      return targets;
    });
    await page.mouse.dblclick(...spot);
    await dialog(page).waitFor({ state: "detached" });
    assert.deepEqual(await clicked.jsonValue(), ["Close"]);
  });

  test("a Cancel dialog does not cancel a retry that has begun behind it", async (t) => {
    const run = await worker.createRun({ retries: 1, timeouts: { heartbeat: "1h" } });
    await run.heartbeat();
    const page = await openRun(t, run, LAPTOP);
    await button(page, "Cancel").click();
    await spotOf(button(page, "Cancel run"));
    // The page's polls are held up, so it has not heard of the retry when the person clicks.
    const heard = Promise.withResolvers();
    await page.route(/verdict=true/, (route) => heard.promise.then(() => route.continue()));
    await page.waitForRequest(/verdict=true/);
    await run.exit(LOST);
    const { retriedAs } = await run.until((record) => record.retriedAs);
    await button(page, "Cancel run").click();
    await shows(
      results(page),
      /Nothing was cancelled\. The run has meanwhile failed, and been retried/,
    );
    heard.resolve();
    await dialog(page).getByRole("link", { name: "Open the retry" }).waitFor();
    assert.ok(await button(page, "Cancel run").isDisabled());
    assert.notEqual((await worker.get(`/runs/${retriedAs}`)).phase, "stopping");
    assert.equal((await worker.get(`/runs/${retriedAs}`)).status, "running");
  });

  test("Enter sends a message, but not with Shift or in a composition", async (t) => {
    const run = await talkingRun();
    const page = await openRun(t, run, LAPTOP);
    await field(page).press("Enter");
    await field(page).fill("first");
    await field(page).press("Shift+Enter");
    await page.keyboard.insertText("二行目");
    await field(page).dispatchEvent("keydown", { key: "Enter", isComposing: true });
    await page.keyboard.insertText("です");
    await page.keyboard.press("Enter");
    await page.keyboard.press("Enter");
    await isEmpty(page);
    await shows(results(page), /^The message was sent\.$/);

    const call = await ask(run, "Bash");
    await field(page).fill("stop that");
    await shows(composer(page), /fails the waiting calls/);
    await shows(card(page), /Bash/);
    await button(page, "Interrupt").dblclick();
    await shows(card(page), /The call of Bash was cancelled: the agent was interrupted/);
    assert.equal((await run.call("failed")).callId, call.callId);
    assert.deepEqual(
      (await messages(run)).map(({ content }) => content),
      ["first\n二行目です", "stop that"],
    );
  });

  test("a message whose reply is lost arrives once, and a refused one keeps its text", async (t) => {
    const run = await talkingRun("message");
    const page = await openRun(t, run, LAPTOP);
    await interceptNext(page, "POST", loseReply);
    await field(page).fill("once");
    assert.equal(await button(page, "Interrupt").count(), 0);
    await page.keyboard.press("Enter");
    await isEmpty(page);
    assert.equal((await messages(run)).length, 1);

    const { held, release } = await holdNext(page, "POST");
    await field(page).fill("too late");
    await page.keyboard.press("Enter");
    await held;
    await page.getByRole("link", { name: "Runs", exact: true }).click();
    await run.append(FINISHED);
    await release();
    await shows(results(page), /^The message was refused: the run has ended\./);
    await results(page).getByRole("link").click();
    await shows(composer(page), /has ended, so it takes no more messages/);
    assert.equal(await field(page).inputValue(), "too late");
  });

  test("an agent that takes no messages has no field, and a link is copied only once it exists", async (t) => {
    const run = await talkingRun("collect");
    const permissions = ["clipboard-read", "clipboard-write"];
    const page = await openRun(t, run, { ...LAPTOP, permissions });
    await shows(composer(page), /^This run's agent cannot take messages\.$/);
    await page.evaluate(() => navigator.clipboard.writeText("as before"));
    const clipboard = () => page.evaluate(() => navigator.clipboard.readText());
    const token = Promise.withResolvers();
    await page.route("**/config", (route) => token.promise.then(() => route.continue()));
    await button(page, "Share").click();
    await button(page, "Copy link").click({ force: true });
    assert.equal(await clipboard(), "as before");
    token.resolve();
    await button(page, "Copy link").click();
    await shows(dialog(page), /artifacts.*They can change nothing.*Read-only link.*Copied\./s);
    assert.equal(await clipboard(), `${worker.url}/#/runs/${run.runId}?token=${run.viewerToken}`);
  });
});

test("an open coordinator's link is not called read-only, and is selected where it cannot be copied", async (t) => {
  await worker.restart({ vars: { API_KEY: undefined, AUTH: "none" } });
  const run = await worker.createRun();
  // Browsers count loopback as secure, so this takes away what plain HTTP would.
  const prepare = (page) => page.addInitScript(() => delete Navigator.prototype.clipboard);
  const page = await open(t, `#/runs/${run.runId}`, { key: null, prepare });
  await button(page, "Share").click();
  await button(page, "Copy link").click();
  await shows(dialog(page), /can read and change every run.*The link is selected/s);
  assert.doesNotMatch(await dialog(page).textContent(), /read-only|change nothing/i);
  assert.match(await page.evaluate(() => getSelection().toString()), /^http.*#\/runs\/run_/);
});
