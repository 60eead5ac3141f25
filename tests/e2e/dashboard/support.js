import assert from "node:assert/strict";
import { hash, randomUUID } from "node:crypto";
import { after } from "node:test";
import { check } from "../support/api.ts";
import { launchBrowser } from "../support/browser.ts";
import { until, Worker } from "../support/index.ts";

export { FINISHED, NEEDS_APPROVAL, openTool, say } from "../people/support.js";

export const LAPTOP = { viewport: { width: 1366, height: 700 } };
export const PHONE = { viewport: { width: 375, height: 740 }, hasTouch: true, isMobile: true };

export async function signIn(page, key) {
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
}

/** A coordinator and a browser for one test file. */
export async function setUp(options) {
  const worker = await Worker.start({ assets: true, ...options });
  after(() => worker.stop());
  const browser = await launchBrowser();
  after(() => browser.close());

  /** Opens a route. An exception or a breach of the page's policy fails the test. */
  async function open(t, hash, { key = worker.key, prepare, ...contextOptions } = {}) {
    const context = await browser.newContext(contextOptions);
    context.setDefaultTimeout(60_000);
    const page = await context.newPage();
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => {
      if (/Content Security Policy|Trusted/i.test(message.text())) faults.push(message.text());
    });
    t.after(async () => {
      await context.close();
      assert.deepEqual(faults, []);
    });
    await prepare?.(page);
    await page.goto(`${worker.url}/${hash}`);
    if (key) await signIn(page, key);
    return page;
  }

  const openRun = (t, run, options) => open(t, `#/runs/${run.runId}`, options);
  return { worker, open, openRun };
}

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const lane = (page, name) => page.locator(`[data-lane="${name}"] .track`);
export const heading = (page, name) => page.getByRole("heading", { name, exact: true }).waitFor();

/** Waits until the text of what the locator finds, one element a line, matches. */
export async function shows(locator, pattern) {
  let text;
  const matches = async () => {
    text = (await locator.allTextContents()).join("\n");
    return pattern.test(text);
  };
  await until(matches, { describe: () => `${pattern} in ${JSON.stringify(text)}` });
}

/** Hands in an artifact, as the agent. */
export async function upload(run, name, content, contentType) {
  const bytes = Buffer.from(content);
  const body = { type: "artifact", name, size: bytes.length, contentType };
  const headers = { "idempotency-key": randomUUID() };
  const { uploadId } = await check(run.agent("uploads", { body, headers }));
  const part = `/_agent/${run.runId}/uploads/${uploadId}/1`;
  await check(run.api.request("PUT", part, { token: run.agentToken, body: bytes }));
  await check(run.agent(`uploads/${uploadId}`, { body: { sha256: hash("sha256", bytes) } }));
}
