import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gate, Sandbox, sh } from "../cli/support/index.js";
import { button, FINISHED, heading, PHONE, setUp, shows, upload } from "./support.js";

const { worker, open, openRun } = await setUp();

const GIT = "git -c user.name=a -c user.email=a@a.test";
const REPOSITORY = `git init -q; seq 30 > code; seq 100 140 > before; echo bye > gone; echo : > script
  printf 'one\\r\\ntwo\\r\\n' > dos; git add .; ${GIT} commit -qm a`;
const WORK = String.raw`sed -i 's/^20$/twenty\n<b>more<\/b>/' code; ${GIT} commit -qam b
  mv before 'after é'; rm gone; chmod +x script; printf '\0\1' > image; ln -s code link
  printf 'one\r\n2\r\n' > dos; printf 'a\342\200\256b\033[8mc\342\200\213' > 'say "日本"'
  printf '%05000d\n' 0 > wide`;

async function runWith(files) {
  const run = await worker.createRun();
  for (const [name, content] of Object.entries(files)) await upload(run, name, content);
  return run;
}

async function filesOf(opening) {
  const page = await opening;
  await page.getByRole("tab", { name: /^Files/ }).click();
  return { page, files: page.locator(".files") };
}

async function download(page, name) {
  const started = page.waitForEvent("download");
  await page.getByRole("link", { name }).click();
  const file = await started;
  const text = readFileSync(await file.path(), "utf8");
  return { url: file.url(), name: file.suggestedFilename(), text };
}

const newFile = (name, lines, line = (i) => `line ${i}`) =>
  `diff --git a/${name} b/${name}\nnew file mode 100644\n--- /dev/null\n+++ b/${name}\n` +
  `@@ -0,0 +1,${lines} @@\n${Array.from({ length: lines }, (_, i) => `+${line(i + 1)}\n`).join("")}`;

const changeOf = (page, name) =>
  page.locator(".changed-files > li").filter({ has: page.getByRole("heading", { name }) });

/** Gives each line as its old number, its new number, its element and its text. */
const linesOf = (change) =>
  change
    .locator(".diff > li")
    .evaluateAll((lines) =>
      lines.map(({ dataset, firstChild, textContent }) =>
        [dataset.old, dataset.new, firstChild.localName, textContent].join("|"),
      ),
    );

const focused = (page) => page.evaluate(() => document.activeElement.textContent);
const elements = (files) => files.locator("*").count();

test("the supervisor's diff appears as it is handed in, and reads as git made it", async (t) => {
  const box = new Sandbox(t);
  execFileSync("sh", ["-ec", REPOSITORY], { cwd: box.folder });
  box.write("runwarden.toml", `finish = "${gate(".git/go")}"`);
  const run = await worker.createRun();
  const { page, files } = await filesOf(openRun(t, run, PHONE));
  await shows(files, /No files yet.*--artifact GLOB/);
  const cli = box.join(run, ["--config", "runwarden.toml", "--diff", ...sh(WORK)]);
  await shows(files.getByRole("status"), /handing in its files/);
  box.write(".git/go");
  await cli.exits(0);
  await shows(files, /^Downloads1 file.*Changes9 files\+6 −3/);
  await shows(page.getByRole("tab", { name: /^Files/ }), /1$/);

  assert.deepEqual(await files.locator("h3").allTextContents(), [
    "before → after érenamed",
    "code+2 −1",
    "dos+1 −1",
    "gonedeleted+0 −1",
    "imagenewbinary",
    "linknewlink+1 −0",
    'say "日本"new+1 −0',
    "scriptmode 100644 → 100755",
    "widenew+1 −0",
  ]);
  assert.deepEqual((await linesOf(changeOf(page, /^code/))).slice(3, 8), [
    "19|19|span|19",
    "20||del|20",
    "|20|ins|twenty",
    "|21|ins|<b>more</b>",
    "21|22|span|21",
  ]);
  assert.equal((await linesOf(changeOf(page, /^dos/))).at(-1), "|2|ins|2CR");
  assert.deepEqual((await linesOf(changeOf(page, /^say/))).slice(1), [
    "|1|ins|aU+202EbESC[8mcU+200B",
    "||span|No newline at end of file",
  ]);
  await shows(files.locator(".line-end, .hidden-character"), /^(CR\n){3}U\+202E\nESC\nU\+200B$/);
  await shows(changeOf(page, /^wide/), /0{2000}… 3,000 more characters in the download/);
  assert.ok(await files.evaluate((card) => card.scrollWidth <= card.clientWidth));
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);

  const gone = changeOf(page, /^gone/);
  await gone.getByRole("button", { expanded: false }).press("Enter");
  await shows(gone.locator("del"), /^bye$/);
  await button(files, "Fold all").click();
  await shows(files.locator(".diff"), /^$/);
  const patch = await worker.request("GET", `${run.path}/artifacts/changes.patch`);
  assert.equal((await download(page, "changes.patch")).text, patch.text);
});

test("the app and a viewer download any name by a link, and HTML does not run", async (t) => {
  const names = ["out/a b#1?x=%41&100%.txt", "%2e%2e/отчёт 日本.txt"];
  const run = await runWith(Object.fromEntries(names.map((name) => [name, `in ${name}`])));
  const html = "<script>localStorage.ran = 1</script>";
  await upload(run, "index.html", html, "text/html");
  const shared = `#/runs/${run.runId}?token=${run.viewerToken}`;
  for (const opening of [() => openRun(t, run), () => open(t, shared, { key: null })]) {
    const { page } = await filesOf(opening());
    for (const name of names) {
      const file = await download(page, name);
      assert.equal(file.text, `in ${name}`);
      // The browser replaces what some file systems do not allow.
      assert.equal(file.name, name.split("/")[1].replace("?", "_"));
      assert.ok(file.url.startsWith(`${worker.url}${run.path}/artifacts/`));
      assert.equal(new URL(file.url).search, `?token=${run.viewerToken}`);
    }
    const { text, url } = await download(page, "index.html");
    assert.equal(text, html);
    await assert.rejects(page.goto(url), /Download is starting/);
    assert.equal(await page.evaluate(() => localStorage.ran), undefined);
  }
});

test("1,000 files are shown a few at a time, and can be searched", async (t) => {
  const run = await runWith({ "out/999 é.txt": "the last" });
  // Only the length of the list is made up, as 1,000 uploads would take most of a minute.
  const lengthen = async (route) => {
    const [real] = (await worker.get(`${run.path}/artifacts`)).artifacts;
    const others = Array.from({ length: 999 }, (_, i) => ({ ...real, name: `out/${i}.txt` }));
    await route.fulfill({ json: { artifacts: [...others, real] } });
  };
  const prepare = (page) => page.route("**/artifacts", lengthen);
  const { page, files } = await filesOf(openRun(t, run, { prepare }));
  await shows(files, /1,000 files, 7.8 KiB.*995 files not shown/);
  await button(files, "Show 200 more files").press("Enter");
  await shows(files, /795 files not shown/);
  assert.equal(await files.getByRole("link").count(), 205);
  assert.match(await focused(page), /^out\/5\.txt/);
  await files.getByLabel("Find a file").fill(" 999 E\u0301 ");
  await shows(files, /1 of 1,000 files/);
  assert.equal((await download(page, "999")).text, "the last");
});

test("a huge patch is read in parts, with few elements, and says what is left out", async (t) => {
  const small = Array.from({ length: 300 }, (_, i) => newFile(`small-${i}`, 100));
  const patch = [newFile("huge", 450_000), ...small].join("");
  const run = await runWith({ "changes.patch": patch });
  const ranges = [];
  let isDown = true;
  const prepare = (page) =>
    page.route("**/changes.patch", (route) => {
      if (isDown) return route.abort();
      ranges.push(route.request().headers().range);
      return route.continue();
    });
  const { page, files } = await filesOf(openRun(t, run, { prepare }));
  await shows(files.getByRole("alert"), /The patch cannot be read/);
  isDown = false;
  await button(files, "Try again").click();
  await shows(files, /from 0 B to 4 MiB of a patch of 5.\d MiB.*too large to show whole/);
  assert.deepEqual(ranges, ["bytes=0-4194303"]);
  assert.ok((await elements(files)) < 1100);
  await button(files, "Show 500 more lines").press("Enter");
  await shows(files.locator(".diff > li").last(), /^line 999$/);
  assert.equal(await focused(page), "line 500");

  await button(files, "Next part").press("Enter");
  await shows(files, /300 files in this part\+30,000.*began earlier.*200 changed files not shown/);
  assert.equal(await focused(page), "Changes");
  assert.ok((await elements(files)) < 5000);
  assert.equal(await button(files, "Next part").count(), 0);
  await button(files, "Previous part").click();
  await shows(files.locator("h3"), /^hugenewincomplete/);
});

test("an empty list is explained, and so is a patch that is empty, odd or damaged", async (t) => {
  const run = await worker.createRun();
  await run.append(FINISHED);
  const { page, files } = await filesOf(openRun(t, run));
  await heading(page, "No files");
  const replace = async (patch) => {
    await upload(run, "changes.patch", patch);
    await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  };
  await replace("");
  await shows(files, /The agent changed nothing/);
  await replace(newFile("a", 1, () => "\tx\u200b".repeat(600)));
  await shows(files.locator("ins"), /^(\txU\+200B){10}(\tx‹U\+200B›){590}$/);
  assert.equal(await elements(files.locator("ins")), 10);
  await replace("hello");
  await shows(files, /5 B of this file cannot be shown: it is not a git patch/);
  await replace(newFile("a", 2).replace("+1,2", "+1,9"));
  await shows(files, /incomplete.*not in git's format/);
});

test("an open coordinator gives downloads too, and one with no bucket says so", async (t) => {
  await worker.restart({ vars: { API_KEY: undefined, AUTH: "none" } });
  const run = await runWith({ "a b.txt": "open" });
  const { page } = await filesOf(openRun(t, run, { key: null }));
  assert.equal((await download(page, "a b.txt")).text, "open");
  await worker.restart({ files: false });
  await page.reload();
  await shows((await filesOf(page)).files, /keeps no files.*R2 bucket, bound as FILES/);
});
