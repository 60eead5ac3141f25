import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../support/index.ts";
import { button, heading, openTool, say, setUp, shows } from "./support.js";

const { worker, openRun } = await setUp();
const rows = (page, kind = "") => page.locator(`.row${kind} .content`);
const output = (text) => ({ type: "CUSTOM", name: "agent.output", value: { text } });

test("text, steps and tool calls read as a transcript, live", async (t) => {
  const run = await worker.createRun();
  const page = await openRun(t, run);
  await heading(page, "No output yet");
  await run.append([{ type: "STEP_STARTED", stepName: "setup" }, say("Hel")]);
  await shows(rows(page), /^setup\nHel$/);
  await run.append([
    say("lo"),
    openTool("Bash"),
    { type: "TOOL_CALL_ARGS", toolCallId: "Bash", delta: '{"command":' },
    { type: "TOOL_CALL_ARGS", toolCallId: "Bash", delta: '"seq 6"}' },
    { type: "TOOL_CALL_RESULT", toolCallId: "Bash", content: "1\n2\n3\n4\n5\n6" },
    { type: "SOMETHING_NEW", n: 1 },
  ]);
  await shows(rows(page), /^setup\nHello\nBashseq 6\n1\n2\n3\n4…Show all\nSOMETHING_NEW\{"n":1\}$/);
  await button(page, "Show all").click();
  await shows(rows(page, ".result"), /5\n6/);
  await run.exit();
  await heading(page, "Completed");
  await shows(page.getByRole("status"), /Complete/);
});

test("what comes after the end is marked late", async (t) => {
  const run = await worker.createRun({ timeouts: { stall: "200ms", warning: "200ms" } });
  await run.append(say("working"));
  const page = await openRun(t, run);
  await heading(page, "Failed");
  await shows(page.locator(".sentence"), /stalled.*its tools work for/);
  await run.append(say("all done"));
  await shows(rows(page, ".late"), /^all done$/);
  await page.locator(".events.late").waitFor();
});

test("the log resumes after a restart, with every event once", async (t) => {
  const run = await worker.createRun();
  await run.append(say("one "));
  const page = await openRun(t, run);
  await shows(page.getByRole("status"), /Live/);
  await worker.kill();
  await shows(page.getByRole("status"), /Reconnecting/);
  await shows(page.getByRole("alert"), /cannot be reached/);
  await worker.restart();
  await run.append(say("two "));
  await shows(page.getByRole("status"), /Live/);
  await run.append(say("three"));
  await shows(rows(page), /^one two three$/);
  await page.getByRole("alert").waitFor({ state: "detached" });
});

test("a tail closed for being slow resumes from its last event", async (t) => {
  const run = await worker.createRun();
  const sockets = [];
  const prepare = (page) =>
    page.routeWebSocket(/stream/, (socket) => {
      socket.connectToServer();
      sockets.push(socket);
    });
  const page = await openRun(t, run, { prepare });
  await shows(page.getByRole("status"), /Live/);
  await run.append([say("a"), say("b")]);
  await shows(rows(page), /^ab$/);
  await sockets[0].close({ code: 1013 });
  await until(() => sockets.length === 2);
  assert.equal(new URL(sockets[1].url()).searchParams.get("lastSeq"), "1");
  await run.append(say("c"));
  await shows(rows(page), /^abc$/);
});

test("an agent's text stays text, whatever its shape", async (t) => {
  const markup = '<img src=x onerror="alert(1)"><u>underlined</u>';
  const run = await worker.createRun({ threadId: markup, metadata: { markup } });
  await run.append([
    say(markup),
    openTool(markup),
    output("\x1b[31mred\x1b[0m\x07"),
    { type: markup },
    { type: "TEXT_MESSAGE_CONTENT", delta: { toString: 1 } },
    { type: "TOOL_CALL_RESULT", toolCallId: null, content: [1] },
    { type: "CUSTOM", name: "supervisor.warning", value: null },
    { type: "RUN_ERROR", code: markup, message: markup },
  ]);
  const page = await openRun(t, run);
  await heading(page, markup);
  await shows(rows(page), /^<img src=x .*\nred\\u0007\n.*\{"toString":1\}\n\[1\]/s);
  assert.equal(await page.locator("main img, main u").count(), 0);
});

test("100,000 events keep the page small, and can be scrolled and searched", async (t) => {
  const run = await worker.createRun();
  const event = (n) =>
    [
      openTool("Read", `c${n}`),
      { type: "TOOL_CALL_RESULT", toolCallId: `c${n - 1}`, content: `file ${n}` },
      say(`thought ${n}`, `m${n}`),
      output(`line ${n}`),
    ][n % 4];
  const batch = (from) => Array.from({ length: 10_000 }, (_, n) => event(from + n));
  for (let from = 0; from < 50_000; from += 10_000) await run.append(batch(from));
  const page = await openRun(t, run);
  await shows(page.getByRole("status"), /Live/);
  for (let from = 50_000; from < 100_000; from += 10_000) await run.append(batch(from));
  await shows(page.locator(".total"), /^100,000 events$/);
  await shows(rows(page), /line 99999$/);
  assert.ok((await page.locator("*").count()) < 2500);

  const events = page.getByRole("region", { name: "Events" });
  await events.evaluate(async (scroller) => {
    for (let frame = 0; frame < 20; frame++) {
      scroller.scrollTop -= 2;
      await new Promise(requestAnimationFrame);
    }
  });
  await button(page, "Latest").waitFor();
  await events.press("Home");
  await shows(rows(page), /^Read\nfile 1\n/);
  await run.append(output("the newest"));
  await shows(page.locator(".total"), /100,001/);
  await shows(rows(page), /^Read\nfile 1\n/);
  await button(page, "Latest").click();
  await shows(rows(page), /the newest$/);

  await page.locator('[data-lane="Events"] .track').click({ position: { x: 1, y: 10 } });
  await shows(rows(page, ".picked"), /^Read$/);
  await shows(rows(page), /^Read\nfile 1\n/);
  await page.getByLabel("Search the log").fill("LINE 54323");
  await shows(rows(page), /^line 54323$/);
});
