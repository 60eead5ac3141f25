import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../support/index.ts";
import { FINISHED, heading, NEEDS_APPROVAL, say, setUp, shows } from "./support.js";

const { worker, open } = await setUp();
const threads = (page) => page.locator("tbody strong");

test("runs that are warned or waiting stand out, and filters narrow the list", async (t) => {
  const page = await open(t, "");
  await heading(page, "No runs yet");
  await (await worker.createRun({ threadId: "done" })).append(FINISHED);
  await (await worker.createRun({ threadId: "fine" })).append(say("hi"));
  const timeouts = { stall: "100ms", warning: "1h" };
  await (await worker.createRun({ threadId: "hung", timeouts })).append(say("hi"));
  const asking = await worker.createRun({ threadId: "asks & waits", ...NEEDS_APPROVAL });
  const call = asking.callTool("publish");

  await shows(threads(page), /^asks & waits\nhung\nfine\ndone$/);
  await shows(page.locator(".urgent .pill"), /^Waiting\nLooks hung$/);
  await page.getByRole("link", { name: "Waiting", exact: true }).click();
  await shows(threads(page), /^asks & waits$/);
  await page.getByRole("link", { name: "Failed", exact: true }).click();
  await heading(page, "No run matches");
  await page.getByRole("link", { name: "Show all runs" }).click();
  await page.getByLabel("Phase").selectOption("ended");
  await shows(threads(page), /^done$/);
  await page.getByLabel("Phase").selectOption("");
  await page.getByLabel("Thread").fill("asks & waits");
  await page.keyboard.press("Enter");
  await shows(threads(page), /^asks & waits$/);
  await page.reload();
  await shows(threads(page), /^asks & waits$/);
  await asking.cancel({ force: true });
  await call;
});

test("last activity comes from the record, which is newer than the index", async (t) => {
  const run = await worker.createRun({ threadId: "busy" });
  await run.append(say("first"));
  const page = await open(t, "");
  const row = page.getByRole("row").filter({ hasText: "busy" });
  const seconds = async () => {
    const cells = await row.locator(".age, .activity").allTextContents();
    const [age, activity] = cells.map((text) => Number.parseInt(text, 10));
    return { age, activity };
  };
  await until(async () => (await seconds()).activity >= 4);
  await run.append(say("second"));
  // Both cells are rounded, so they can differ by a second even if they show the same moment.
  await until(async () => {
    const { age, activity } = await seconds();
    return age - activity >= 3;
  });
});

test("only rows on screen are read, and older runs are a page away", async (t) => {
  const runs = [];
  for (let n = 0; n < 52; n++) runs.push(await worker.createRun({ threadId: `many-${n}` }));
  await until(async () => (await worker.get("/runs?limit=100&phase=starting")).runs.length === 52);
  const read = new Set();
  const prepare = (page) => page.on("request", (r) => read.add(new URL(r.url()).pathname));
  const page = await open(t, "#/?phase=starting", { prepare });
  await until(() => read.has(runs[51].path));
  assert.ok(!read.has(runs[2].path));
  await page.getByRole("link", { name: "Older" }).scrollIntoViewIfNeeded();
  await until(() => read.has(runs[2].path));
  await page.getByRole("link", { name: "Older" }).click();
  await shows(threads(page), /^many-1\nmany-0$/);
});

test("an outage keeps the list, says so, and passes by itself", async (t) => {
  await worker.createRun({ threadId: "kept" });
  const page = await open(t, "#/?threadId=kept");
  await shows(threads(page), /kept/);
  await worker.kill();
  await shows(page.getByRole("alert"), /cannot be reached/);
  await shows(threads(page), /kept/);
  await worker.restart();
  await page.getByRole("alert").waitFor({ state: "detached" });
});

test("a bad filter in the address is explained", async (t) => {
  const page = await open(t, "#/?status=finished");
  await shows(page.getByRole("alert"), /cannot be listed.*status/);
});
