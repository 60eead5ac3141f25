// Plays a few runs and photographs the dashboard: node screenshots.js FOLDER
// docs/dashboard.png is quiet-light.png.
import { join } from "node:path";
import { launchBrowser } from "../support/browser.ts";
import { Worker } from "../support/index.ts";
import { PLAYS, play } from "./plays.js";
import { button, LAPTOP, PHONE, shows, signIn } from "./support.js";

const folder = process.argv[2];
if (!folder) throw new Error("Usage: node tests/e2e/dashboard/screenshots.js FOLDER");

const DESKTOP = { viewport: { width: 1280, height: 1000 } };
const LOOKS = {
  light: { ...DESKTOP, colorScheme: "light", deviceScaleFactor: 1.5 },
  dark: { ...DESKTOP, colorScheme: "dark" },
  laptop: { ...LAPTOP, colorScheme: "light" },
  phone: { ...PHONE, colorScheme: "light", deviceScaleFactor: 1.5 },
};

const worker = await Worker.start({ assets: true });
const browser = await launchBrowser();
const beating = new Set();
const beats = setInterval(() => {
  for (const run of beating) run.heartbeat().catch(() => {});
}, 4000);

const pages = new Map();

/** Does `act` in each look, waits until the page has `text`, and takes the picture. */
async function shoot(name, text, act) {
  for (const [look, page] of pages) {
    await act?.(page);
    await shows(page.locator("body"), text);
    await page.screenshot({ path: join(folder, `${name}-${look}.png`), animations: "disabled" });
  }
}

const goTo = (hash) => (page) => page.goto(`${worker.url}/#/${hash}`);
const press = (name) => (page) => button(page, name).click();
const closeDialogs = () =>
  Promise.all([...pages.values()].map((page) => page.keyboard.press("Escape")));

try {
  for (const [look, options] of Object.entries(LOOKS)) {
    pages.set(look, await browser.newPage({ locale: "en-GB", ...options }));
  }
  await shoot("sign-in", /API key/, goTo(""));
  await shoot("empty", /No runs yet/, (page) => signIn(page, worker.key));
  await shoot("missing", /There is no such run/, goTo("runs/nothing"));

  const runs = {};
  for (const name in PLAYS) runs[name] = play(worker, beating, PLAYS[name]);
  await Promise.all(Object.values(runs));
  const visit = async (name) =>
    shoot(name, PLAYS[name].ready, goTo(`runs/${(await runs[name]).runId}`));

  await visit("quiet");
  await shoot("search", /1 of \d/, (page) => page.getByRole("searchbox").fill("round"));
  await visit("dead");
  await visit("late");
  await visit("completed");
  await shoot("files", /toCents/, (page) => page.getByRole("tab", { name: "Files" }).click());
  await shoot("list", /Looks hung/, goTo(""));
  await visit("waiting");
  await shoot("deny", /Deny/, press("Deny"));
  await closeDialogs();
  await visit("hung");
  await shoot("extend", /more time/, press("Extend"));
  await closeDialogs();
  await worker.kill();
  await shoot("outage", /cannot be reached/);
} finally {
  clearInterval(beats);
  await browser.close();
  await worker.stop();
}
