// Plays a few runs for a minute and photographs the dashboard: node screenshots.js FOLDER
// docs/dashboard.png is quiet-light.png.
import { join } from "node:path";
import { sleep, Worker } from "../support/index.ts";
import {
  FINISHED,
  launchBrowser,
  NEEDS_APPROVAL,
  openTool,
  PHONE,
  say,
  shows,
  signIn,
} from "./support.js";

const folder = process.argv[2];
if (!folder) throw new Error("Usage: node tests/e2e/dashboard/screenshots.js FOLDER");

const DESKTOP = { viewport: { width: 1280, height: 1000 } };
const LOOKS = {
  light: { ...DESKTOP, colorScheme: "light", deviceScaleFactor: 1.5 },
  dark: { ...DESKTOP, colorScheme: "dark" },
  phone: { ...PHONE, colorScheme: "light", deviceScaleFactor: 1.5 },
};

const worker = await Worker.start({ assets: true });
const browser = await launchBrowser();
const beating = new Set();
const beats = setInterval(() => {
  for (const run of beating) run.heartbeat().catch(() => {});
}, 4000);

// The sleeps in a play wait for nothing. They give its events lengths that show on the timeline.
async function speak(run, text) {
  for (const word of text.split(/(?<= )/)) {
    await run.append(say(word, text));
    await sleep(60 + 40 * word.length);
  }
}

async function use(run, name, input, content, seconds) {
  const toolCallId = name + input;
  const args = { type: "TOOL_CALL_ARGS", toolCallId, delta: JSON.stringify({ input }) };
  await run.append([openTool(name, toolCallId), args]);
  if (content === undefined) return;
  await sleep(seconds * 1000);
  await run.append({ type: "TOOL_CALL_RESULT", toolCallId, content });
}

async function play(threadId, body, ending) {
  const tools = [{ name: "get_ticket" }, ...NEEDS_APPROVAL.tools];
  const metadata = { repo: "acme/shop", branch: threadId };
  const run = await worker.createRun({ threadId, tools, metadata, ...body });
  beating.add(run);
  await run.append({ type: "STEP_STARTED", stepName: "setup" });
  await sleep(5000);
  await run.append({ type: "STEP_FINISHED", stepName: "setup" });
  await speak(run, "I'll read the ticket, then look at how totals are rounded.");
  const reply = run.callTool("get_ticket", { id: 4182 });
  const { callId } = await run.call("pending");
  await sleep(6000);
  await run.answer(callId, { result: "Totals are off by a cent" });
  await reply;
  await use(
    run,
    "Grep",
    "roundTotal",
    "src/cart/total.ts:41:export function roundTotal(lines) {",
    5,
  );
  await speak(run, "Each line is rounded before the sum, so the errors add up. I'll round once.");
  await use(run, "Edit", "src/cart/total.ts", "1 replacement made", 4);
  await speak(run, "Now the full test suite. It prints nothing until it is done.");
  await ending(run);
  return run;
}

const test = (run) => use(run, "Bash", "npm test -- --silent");
const plays = {
  quiet: ["fix-cart-rounding", {}, test],
  hung: ["upgrade-postgres-driver", { timeouts: { stall: "12s", tool: "12s" } }, test],
  dead: ["migrate-image-cdn", { timeouts: { heartbeat: "12s" } }, (run) => beating.delete(run)],
  waiting: [
    "release-notes",
    {},
    (run) => void run.callTool("publish", { version: "4.2.0", tag: "latest" }).catch(() => {}),
  ],
  late: [
    "flaky-login-test",
    { onStall: "detach", timeouts: { stall: "7s", warning: "4s" } },
    (run) => sleep(16_000).then(() => speak(run, "All 412 tests pass, and the fix is pushed.")),
  ],
  completed: [
    "bump-dependencies",
    {},
    async (run) => {
      beating.delete(run);
      await run.append({ ...FINISHED, result: "Totals are now rounded once." });
      await run.exit();
    },
  ],
};

/** What each play's page says once it has reached its state and has loaded its log. */
const READY = {
  quiet: /Quiet.*Live/s,
  hung: /Looks hung.*Live/s,
  dead: /Looks dead.*Live/s,
  waiting: /awaiting approval.*Live/s,
  late: /Failed.*is pushed/s,
  completed: /Completed.*Complete/s,
};

try {
  const pages = [];
  for (const [look, options] of Object.entries(LOOKS)) {
    pages.push([look, await browser.newPage({ locale: "en-GB", ...options })]);
  }
  const shoot = async (name, text, hash) => {
    for (const [look, page] of pages) {
      if (hash) await page.goto(`${worker.url}/${hash}`);
      await shows(page.locator("body"), text);
      await page.screenshot({
        path: join(folder, `${name}-${look}.png`),
        animations: "disabled",
        fullPage: look === "phone",
      });
    }
  };
  await shoot("sign-in", /API key/, "#/");
  for (const [, page] of pages) await signIn(page, worker.key);
  await shoot("empty", /No runs yet/);
  await shoot("missing", /There is no such run/, "#/runs/nothing");
  const runs = Object.entries(plays).map(async ([name, args]) => [name, await play(...args)]);
  for (const [name, run] of await Promise.all(runs)) {
    await shoot(name, READY[name], `#/runs/${run.runId}`);
  }
  await shoot("list", /Looks hung/, "#/");
  await shoot("hung", READY.hung, `#/runs/${(await runs[1])[1].runId}`);
  for (const [, page] of pages) await page.getByRole("button", { name: "Extend" }).click();
  await shoot("extend", /Extend/);
  for (const [, page] of pages) await page.keyboard.press("Escape");
  await worker.kill();
  await shoot("outage", /cannot be reached/);
} finally {
  clearInterval(beats);
  await browser.close();
  await worker.stop();
}
