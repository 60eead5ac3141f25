import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { start } from "../people/support.js";
import { ROOT, until } from "../support/index.ts";
import { call, custom, output, result, subagent, think } from "./log-events.js";
import { button, FINISHED, NEEDS_APPROVAL, openTool, say, setUp, shows } from "./support.js";

const { worker, open, openRun } = await setUp();
const rows = (page, which = "") => page.locator(`.log .row${which} .text`);
const kind = (name) => `[data-kind="${name}"]`;
const connection = (page) => page.locator(".log .connection");
const user = (content) => ({ role: "user", content });

async function openWith(t, events, body) {
  const run = await worker.createRun(body);
  await run.append(events.flat());
  return { run, page: await openRun(t, run) };
}

test("a recorded agent's run reads as a conversation, with its answer once", async (t) => {
  const recording = join(ROOT, "cli/src/agents/tests/fixtures/claude-subagent.jsonl");
  const args = ["run", "--thread", "recorded", "--format", "claude", "--prompt", "Ask a *helper*"];
  const { code, stderr } = await start(worker, [...args, "--", "/bin/cat", recording]).done;
  assert.equal(code, 0, stderr);
  const [run] = (await worker.get("/runs?threadId=recorded")).runs;
  const { result: answer } = await worker.get(`/runs/${run.runId}`);
  const page = await openRun(t, run, { viewport: { width: 1366, height: 1200 } });
  await shows(rows(page), /^Prompt\nAsk a \*helper\*\n.*Subagent\n.*Finished$/s);
  await shows(rows(page, `${kind("tool")}[style*="--depth: 1"]`), /^Bash /);
  assert.equal(await page.getByText(answer, { exact: true }).count(), 1);
});

test("the prompt names its images, and a viewer sees it only if it is shared", async (t) => {
  const image = { type: "image", source: { type: "url", value: `${worker.url}/icon.svg` } };
  const messages = [
    { role: "system", content: "Be brief" },
    user([{ type: "text", text: "Fix this" }, image]),
  ];
  const { run, page } = await openWith(t, [say("On it")], { messages });
  await shows(rows(page), /^System prompt\nPrompt\nFix this\n\[image: http.*icon.svg\]\nOn it/);
  assert.equal(await page.locator(".log img").count(), 0);
  await button(page, "All of System prompt").click();
  await shows(rows(page), /^System prompt\nBe brief\n/);

  const view = ({ runId, viewerToken }) =>
    open(t, `#/runs/${runId}?token=${viewerToken}`, { key: "" });
  await shows(rows(await view(run)), /^Prompt None is shared with this link.\nOn it\n$/);
  const shared = await view(await worker.createRun({ messages, shareMessages: true }));
  await shows(rows(shared), /^Prompt\nFix this\n/);
  await shared.getByText("No output yet").waitFor();
});

test("a message shows its receipt, and stands where the agent took it", async (t) => {
  const run = await worker.createRun();
  await run.agent("heartbeat", { headers: { "runwarden-can": "message, interrupt" } });
  const page = await openRun(t, run);
  const receipt = ({ messageId }) => custom("agent.receipt", { messageId });
  const first = await run.say({ content: "Skip it", interrupt: true });
  await run.append(output("working"));
  await shows(rows(page), /^Message Interrupt Queued\nSkip it\nworking$/);
  await run.append(receipt(first));
  await shows(rows(page), /^working\nMessage Interrupt Delivered\nSkip it$/);
  const second = await run.say({ content: "And this" });
  await run.append(FINISHED);
  await shows(rows(page), /Message Not delivered\nAnd this/);
  await run.append(receipt(second));
  await shows(rows(page), /Message Delivered after the run ended\nAnd this\nFinished$/);
});

test("the watchdog's warning and its nudge are shown", async (t) => {
  const run = await worker.createRun({ nudges: 1, timeouts: { stall: "200ms", warning: "200ms" } });
  await run.agent("heartbeat", { headers: { "runwarden-can": "message, interrupt" } });
  const page = await openRun(t, run);
  await shows(rows(page, kind("warning")), /^stalled /);
  await shows(rows(page, kind("nudge")), /^Watchdog Interrupt .+\n.+/);
});

test("answers are Markdown, with no HTML, no images and only safe links", async (t) => {
  const answer = `## Plan &amp; more
| File | Lines |
|---|--:|
| \`a.ts\` | 3 |

- [x] **done**
- [ ] ~~open~~

<u onclick="x()">raw</u> ![chart](${worker.url}/icon.svg) [bad](javascript:x()) [mail](mailto:a@localhost)

\`\`\`js
if (a < b) {`;
  const { run, page } = await openWith(t, [think("A *secret* plan"), say(answer)]);
  const log = page.getByRole("region", { name: "Events" });
  await log.getByRole("heading", { name: "Plan & more" }).waitFor();
  assert.deepEqual(await log.getByRole("cell").allTextContents(), ["a.ts", "3"]);
  const ticks = await log.getByRole("checkbox").evaluateAll((all) => all.map((box) => box.checked));
  assert.deepEqual(ticks, [true, false]);
  await shows(log, /<u onclick="x\(\)">raw<\/u> \[image: chart\] bad \(javascript:x\(\)\) mail/);
  const links = await log.getByRole("link").evaluateAll((all) => all.map((link) => link.href));
  assert.deepEqual(links, [`${worker.url}/icon.svg`, "mailto:a@localhost"]);
  assert.equal(await log.locator("img, u").count(), 0);

  await run.append([say("}\n```\nEnd"), say(`${">".repeat(3000)} deep`, "odd")]);
  await shows(log.locator("pre"), /^if \(a < b\) \{\}$/);
  await shows(rows(page), />{3000} deep/);
  await log.press("Home");
  await shows(rows(page, kind("reasoning")), /^Reasoning$/);
  await button(log, "All of Reasoning").press("Enter");
  await shows(log.locator("em"), /^secret$/);
});

test("each call has its result, its true duration, its failure and readable arguments", async (t) => {
  const { run, page } = await openWith(t, [{ type: "STEP_STARTED", stepName: "setup" }]);
  // The events arrive together, as a backlog does, so only their timestamps tell the durations.
  const { startedAt } = await run.record();
  await until(() => Date.now() > startedAt + 1500);
  const at = (time) => ({ timestamp: startedAt + time });
  const todos = [
    { content: "Read", status: "completed" },
    { content: "Mend", status: "in_progress" },
  ];
  await run.append([
    ...call("a", "Bash", { command: 'npm test "x"' }, at(1000)),
    ...call("b", "Edit", { file_path: "a.ts", old_string: "1", new_string: "2" }, at(1100)),
    result("b", "Edited", at(1220)),
    result("a", "1 failed", { ...at(1450), metadata: { isError: true, exitCode: 2 } }),
    ...call("c", "TodoWrite", { todos }),
  ]);
  await shows(
    rows(page),
    /^setup\nBash npm test "x" Failed: exit code 2\n1 failed\nEdit a.ts\n-1\n\+2\n\nEdited\n/,
  );
  await shows(page.locator(`${kind("tool")} .took`), /^450ms\n120ms\nopen /);
  await shows(rows(page, ".failed"), /^Bash.*\n1 failed$/);
  await page.getByRole("checkbox", { name: "done", checked: true }).waitFor();
  await page.getByRole("checkbox", { name: "in progress" }).waitFor();
  await run.exit();
  await shows(page.locator(`${kind("tool")} .took`), /never finished$/);
});

test("the plans of Codex and of ACP agents, and an ACP agent's edit, are not raw JSON", async (t) => {
  const line = (message) => output(JSON.stringify(message));
  const plan = [{ step: "Read", status: "inProgress" }];
  const entries = [{ content: "Mend", status: "pending", priority: "high" }];
  const { page } = await openWith(t, [
    line({ method: "turn/plan/updated", params: { explanation: "In order", plan } }),
    line({ method: "session/update", params: { update: { sessionUpdate: "plan", entries } } }),
    line({ item: { type: "todo_list", items: [{ text: "Test", completed: true }] } }),
    call("a", "edit", {}),
    result("a", JSON.stringify({ type: "diff", path: "a.ts", oldText: "1\n", newText: "2\n" })),
    line({ item: { type: "todo_list", items: [7] } }),
  ]);
  await shows(rows(page, kind("plan")), /^Plan In order\nRead\n+Plan\nMend\n+Plan\nTest\n$/);
  await shows(rows(page, kind("tool")), /^edit\na\.ts\s*-1\s*\+2\s*$/);
  await shows(rows(page, kind("output")), /^\{"item".*\[7\]\}\}$/);
});

test("a bridge call's changes are one item", async (t) => {
  const { run, page } = await openWith(t, [say("Asking")], NEEDS_APPROVAL);
  const ask = (key, name) =>
    run.agent("calls", {
      headers: { "idempotency-key": key },
      body: { type: "permission", name, args: {} },
    });
  await ask("1", "Bash");
  await shows(rows(page, kind("call")), /^Bash permission: awaiting approval$/);
  await run.answer((await run.call("approval")).callId, { approve: true });
  await ask("2", "Edit");
  await run.answer((await run.call("approval")).callId, { approve: false });
  await shows(
    rows(page, kind("call")),
    /^Bash permission: approved\nEdit permission: not approved Failed\n.+$/,
  );
});

test("nested subagents are groups that fold", async (t) => {
  const { page } = await openWith(t, [
    subagent("A", "scout"),
    subagent("B", "digger", { parentSubagentRunId: "A" }),
    say("Outside"),
    { ...say("Inside", "i"), subagentRunId: "B" },
  ]);
  await shows(rows(page), /^scout Subagent\ndigger Subagent\nInside\n\nOutside\n$/);
  await button(page, "All of digger").click();
  await shows(rows(page), /^scout Subagent\ndigger Subagent\nOutside\n$/);
  await button(page, "All of scout").click();
  await shows(rows(page), /^scout Subagent\nOutside\n$/);
});

test("what comes after the end is marked late", async (t) => {
  const { run, page } = await openWith(t, [say("working"), openTool("Bash"), FINISHED]);
  await run.append([say("all done"), result("Bash", "at last")]);
  await shows(rows(page, ".late"), /^all done\n$/);
  await shows(rows(page), /^working\n\nBash Late result\nat last\n/);
  await shows(page.locator(".divider"), /^Late: sent after the run ended$/);
});

test("an agent's text stays text, whatever its shape", async (t) => {
  const markup = '<img src=x onerror="alert(1)"><u>underlined</u>';
  const { page } = await openWith(t, [
    say(markup),
    openTool(markup),
    output("\x1b[31mred\x1b[0m\x07"),
    { type: markup, n: 1 },
    { type: "TEXT_MESSAGE_CONTENT", delta: { toString: 1 } },
    { type: "TOOL_CALL_RESULT", toolCallId: null, content: [1] },
    custom("supervisor.warning", null),
    { type: "RUN_ERROR", code: markup, message: markup },
  ]);
  await shows(
    rows(page),
    /^<img src=x .*\nred\\u0007\n<img.* n: 1\n\{"toString":1\}\n.*\[1\]\nWarning\n<img/s,
  );
  assert.equal(await page.locator("main img, main u").count(), 0);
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
  await shows(connection(page), /Live/);
  await run.append([say("a"), say("b")]);
  await shows(rows(page), /^ab\n$/);
  await sockets[0].close({ code: 1013 });
  await until(() => sockets.length === 2);
  assert.equal(new URL(sockets[1].url()).searchParams.get("lastSeq"), "1");
  await run.append(say("c"));
  await shows(rows(page), /^abc\n$/);
});

test("the log resumes after a restart, with every event once", async (t) => {
  const { run, page } = await openWith(t, [say("one ")]);
  await shows(connection(page), /Live/);
  await worker.kill();
  await shows(connection(page), /Reconnecting/);
  await worker.restart();
  await run.append(say("two "));
  await shows(connection(page), /Live/);
  await run.append(say("three"));
  await shows(rows(page), /^one two three\n$/);
});
