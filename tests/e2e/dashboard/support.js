import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { until, Worker } from "../support/index.ts";

export { FINISHED, NEEDS_APPROVAL, openTool, say } from "../people/support.js";

export const PHONE = { viewport: { width: 375, height: 740 }, hasTouch: true, isMobile: true };

export function launchBrowser() {
  const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = candidates.find(existsSync);
  assert.ok(executablePath, "chromium is not on PATH");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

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
