// Searching, folding and scrolling the conversation.

import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../support/index.ts";
import { call, numbered, output, result, subagent, think } from "./log-events.js";
import { button, LAPTOP, openTool, PHONE, say, setUp, shows } from "./support.js";

const { worker, openRun } = await setUp();
const rows = (page, which = "") => page.locator(`.log .row${which} .text`);
const scroller = (page) => page.getByRole("region", { name: "Events" });
const searchBox = (page) => page.getByLabel("Search the conversation");
const position = (page) => page.locator(".find .position");
const hasFocus = (locator) => locator.evaluate((element) => element === document.activeElement);
const topOf = async (locator) => Math.round((await locator.boundingBox()).y);
const filler = (name, count = 60) => numbered(count, (n) => output(`${name} ${n}`));

async function openWith(t, events, options = LAPTOP) {
  const run = await worker.createRun();
  await run.append(events.flat());
  const page = await openRun(t, run, options);
  await shows(page.locator(".total"), new RegExp(`^${events.flat().length} events`));
  return { run, page };
}

/** Waits until the present hit is what the reader would touch at its place, in the right line. */
async function seesHit(page, text, line) {
  let seen;
  const look = () => {
    const [range] = CSS.highlights.get("present-hit") ?? [];
    const box = range?.getClientRects()[0];
    const parent = range?.startContainer.parentElement;
    const touched = box && document.elementFromPoint(box.x + 2, box.y + box.height / 2);
    if (touched !== parent || !range) return undefined;
    const before = range.startContainer.data.slice(0, range.startOffset).split("\n").at(-1);
    return { text: range.toString(), before };
  };
  const isSeen = async () => {
    seen = await page.evaluate(look);
    return seen?.text === text && seen.before === line;
  };
  await until(isSeen, { describe: () => `${line}${text}, but saw ${JSON.stringify(seen)}` });
}

const SEARCHED = [
  call("a", "Bash", { command: 'grep "needle one"' }),
  result(
    "a",
    numbered(400, (n) => (n % 150 === 70 ? `${n} \x1b[31mneedle\x1b[0m one` : n)).join("\n"),
  ),
  filler("between"),
  subagent("A", "scout"),
  { ...think("inner **needle** *one*"), subagentRunId: "A" },
  filler("after"),
];

test("search steps through its hits in context, from the keyboard", async (t) => {
  const { run, page } = await openWith(t, SEARCHED);
  await page.keyboard.press("/");
  await page.keyboard.type("Needle one");
  await shows(position(page), /^1 of 5$/);
  await seesHit(page, "needle one", 'grep "');
  for (const [number, line] of [
    [2, "70 "],
    [3, "220 "],
    [4, "370 "],
    [5, ""],
    [1, 'grep "'],
  ]) {
    await page.keyboard.press("Enter");
    await shows(position(page), new RegExp(`^${number} of 5$`));
    await seesHit(page, "needle one", line);
  }
  await page.keyboard.press("Shift+Enter");
  await seesHit(page, "needle one", "");
  await shows(rows(page), /between 59\nscout Subagent\nReasoning\ninner needle one\n\nafter 0/);

  await button(page, "All of scout").click();
  await button(page, "Previous hit").click();
  await seesHit(page, "needle one", "370 ");
  await button(page, "Next hit").click();
  await seesHit(page, "needle one", "");
  await run.append(output("a new needle one"));
  await shows(position(page), /^5 of 6$/);
  await seesHit(page, "needle one", "");

  await searchBox(page).fill('"needle one"');
  await shows(position(page), /^1 of 1$/);
  await searchBox(page).fill("between 3");
  await shows(position(page), /^1 of 11$/);
  await page.keyboard.press("Enter");
  await until(() => page.evaluate(() => CSS.highlights.get("hit")?.size > 5));
  await searchBox(page).fill("absent");
  await shows(position(page), /^No hits$/);
  await page.keyboard.press("Escape");
  await until(() => page.evaluate(() => CSS.highlights.size === 0));
  assert.equal(await searchBox(page).inputValue(), "");
});

test("Enter steps on from the first hit as soon as the page names it", async (t) => {
  const { page } = await openWith(t, SEARCHED);
  // The key is pressed from inside the page, so that it always comes before the next frame.
  await position(page).evaluate((label) => {
    const observer = new MutationObserver(() => {
      if (label.textContent !== "1 of 11") return;
      observer.disconnect();
      const enter = new KeyboardEvent("keydown", { key: "Enter", bubbles: true });
      document.activeElement.dispatchEvent(enter);
    });
    observer.observe(label, { subtree: true, childList: true, characterData: true });
  });
  await searchBox(page).fill("between 3");
  await shows(position(page), /^2 of 11$/);
  await until(() => page.evaluate(() => CSS.highlights.get("hit")?.size > 5));
});

test("on a phone, a hit is found in a wide table, and nothing overflows", async (t) => {
  const cells = (text) => `|${numbered(20, (n) => text(n)).join("|")}|\n`;
  const table = cells((n) => `column${n}`) + cells(() => "-") + cells((n) => `cell${n}`);
  const { page } = await openWith(t, [say(table), ...SEARCHED, output("x".repeat(300))], PHONE);
  await searchBox(page).fill("cell18");
  await seesHit(page, "cell18", "");
  await searchBox(page).fill("needle one");
  await shows(position(page), /^1 of 5$/);
  await button(page, "Next hit").tap();
  await seesHit(page, "needle one", "70 ");
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= 375));
  assert.ok(await scroller(page).evaluate((element) => element.scrollWidth <= element.clientWidth));
});

test("folding and unfolding keep the reader's place and the focus", async (t) => {
  const long = numbered(500, (n) => `line ${n}`).join("\n");
  const { run, page } = await openWith(t, [
    filler("before"),
    call("a", "Read", {}),
    result("a", long),
  ]);
  const fold = button(page, "All of Read");
  const top = await topOf(fold);
  await button(page, "Show all").press("Enter");
  await shows(rows(page), /line 100/);
  assert.equal(await topOf(fold), top);
  assert.ok(await hasFocus(fold));
  await page.keyboard.press("Enter");
  await button(page, "Show all").waitFor();
  assert.equal(await topOf(fold), top);

  await page.keyboard.press("Enter");
  await button(page, "Latest").waitFor();
  await page.keyboard.press("End");
  const less = await topOf(button(page, "Show less"));
  await button(page, "Show less").click();
  await button(page, "Show all").waitFor();
  const moved = await topOf(fold);
  assert.ok(Math.abs(moved - less) < 8, `the head is at ${moved}, and the button was at ${less}`);
  assert.ok(await hasFocus(fold));

  await run.append(filler("more"));
  await button(page, "Latest").waitFor();
  assert.equal(await topOf(fold), moved);
  await scroller(page).evaluate((element) => element.scrollTo(0, 0));
  await fold.waitFor({ state: "detached" });
  assert.ok(await hasFocus(scroller(page)));
});

test("the view follows until the reader scrolls up, and then stays put", async (t) => {
  const { run, page } = await openWith(t, [
    openTool("Slow"),
    subagent("A", "scout"),
    filler("old"),
  ]);
  const isOnScreen = async (text) => {
    const { y, height } = await page.getByText(text, { exact: true }).boundingBox();
    const view = await scroller(page).boundingBox();
    return y >= view.y && y + height <= Math.min(view.y + view.height, 700);
  };
  await run.append(filler("new"));
  await until(() => isOnScreen("new 59"));

  await scroller(page).hover();
  await page.mouse.wheel(0, -60);
  await button(page, "Latest").waitFor();
  const line = page.getByText("new 54", { exact: true });
  const top = await topOf(line);
  const inside = numbered(50, (n) => ({ ...say("above", `m${n}`), subagentRunId: "A" }));
  await run.append([result("Slow", "1\n2\n3"), ...inside, ...filler("newer")]);
  await shows(page.locator(".total"), /^233 events$/);
  assert.equal(await topOf(line), top);

  await scroller(page).evaluate((element) => element.scrollTo(0, element.scrollHeight));
  await button(page, "Latest").waitFor({ state: "detached" });
  await run.append(filler("newest"));
  await until(() => isOnScreen("newest 59"));
});

test("100,000 events, most in one subagent and one message, keep the page small", async (t) => {
  const inside = { subagentRunId: "A" };
  const event = (n) => {
    if (n === 0) return subagent("A", "scout");
    if (n >= 50_000) return say(n % 10 ? `word${n} ` : `**end${n}**\n\n`, "long");
    return [
      result(`c${n - 1}`, `file ${n}`, inside),
      { ...say(`thought ${n}`, `m${n}`), ...inside },
      output(`line ${n}`),
      { ...openTool("Read", `c${n}`), ...inside },
    ][n % 4];
  };
  const run = await worker.createRun();
  const append = async (from, to) => {
    for (let at = from; at < to; at += 10_000)
      await run.append(numbered(10_000, (n) => event(at + n)));
  };
  await append(0, 70_000);
  const page = await openRun(t, run, LAPTOP);
  const isSmall = async () => assert.ok((await page.locator(".log *").count()) < 1500);
  await shows(page.locator(".connection"), /Live/);
  await append(70_000, 100_000);
  await shows(page.locator(".total"), /^100,000 events$/);
  await shows(rows(page), /word99999\s*$/);
  await isSmall();

  await scroller(page).evaluate(async (element) => {
    for (let frame = 0; frame < 20; frame++) {
      element.scrollTop -= 2;
      await new Promise(requestAnimationFrame);
    }
  });
  await button(page, "Latest").waitFor();
  await scroller(page).press("Home");
  await shows(rows(page), /^scout Subagent\nthought 1\n\nRead\nfile 4\n/);
  await isSmall();
  await button(page, "All of scout").click();
  await shows(rows(page), /^scout Subagent\nline 2\nline 6\n/);

  await searchBox(page).fill("FILE 43212");
  await seesHit(page, "file 43212", "");
  await isSmall();
  await searchBox(page).fill("end7777");
  await shows(position(page), /^1 of 1$/);
  await seesHit(page, "end7777", "");
  await isSmall();
  await page.keyboard.press("Escape");

  await page.locator('[data-lane="Events"] .track').click({ position: { x: 1, y: 10 } });
  await shows(rows(page, ".picked"), /^scout Subagent$/);
  await button(page, "Latest").click();
  await shows(rows(page), /word99999\s*$/);
});
