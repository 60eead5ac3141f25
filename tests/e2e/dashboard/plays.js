// Runs that play out for about half a minute, each ending in a state that is worth a screenshot.
import { sleep } from "../support/index.ts";
import { call, custom, result, subagent } from "./log-events.js";
import { ask } from "./steering.js";
import { FINISHED, say, upload } from "./support.js";

const PATCH = `diff --git a/src/cart/total.ts b/src/cart/total.ts
--- a/src/cart/total.ts
+++ b/src/cart/total.ts
@@ -41,4 +41,3 @@
 export function roundTotal(lines) {
-  const rounded = lines.map((line) => toCents(line.price));
-  return sum(rounded);
+  return toCents(sum(lines.map((line) => line.price)));
 }
`;

const ANSWER = `Totals are now **rounded once**.

| Cart | Before | After |
|---|--:|--:|
| 3 × 0.335 | 1.02 | 1.01 |

- Changed \`roundTotal\` in \`src/cart/total.ts\`
- All 412 tests pass`;

// The sleeps in a play wait for nothing. They give its events lengths that show on the timeline.
async function speak(run, text) {
  for (const word of text.split(/(?<= )/)) {
    await run.append(say(word, text));
    await sleep(40 + 20 * word.length);
  }
}

async function use(run, name, args, content, { seconds = 3, isError, ...more } = {}) {
  const id = name + JSON.stringify(args);
  await run.append(call(id, name, args, more));
  await sleep(seconds * 1000);
  await run.append(result(id, content, { metadata: { isError }, ...more }));
}

async function investigate(run) {
  await run.append({ type: "STEP_STARTED", stepName: "setup" });
  await sleep(3000);
  await run.append({ type: "STEP_FINISHED", stepName: "setup" });
  await speak(run, "I'll read the ticket, then look at how totals are rounded.");
  const reply = run.callTool("get_ticket", { id: 4182 });
  const { callId } = await run.call("pending");
  await sleep(4000);
  await run.answer(callId, { result: "Totals are off by a cent" });
  await reply;
  const inside = { subagentRunId: "explore" };
  await run.append(subagent("explore", "Explore"));
  await use(run, "Grep", { pattern: "roundTotal" }, "src/cart/total.ts:41", inside);
  await run.append({ type: "SUBAGENT_FINISHED", ...inside });
  const failure = "FAIL total.test.ts: expected 1.01, got 1.02";
  await use(run, "Bash", { command: "npm test -- total" }, failure, { isError: true, seconds: 4 });
  await speak(run, "`roundTotal` rounds **each line** before the sum, so I'll round once instead.");
  await use(run, "Edit", { file_path: "src/cart/total.ts" }, "1 replacement made");
  const usage = [{ model: "large", inputTokens: 181_400, outputTokens: 6200 }];
  await run.append(custom("supervisor.usage", { usage, costUsd: 1.27 }));
}

const runTests = (busy) => (run) =>
  run.append([
    ...call("tests", "Bash", { command: "npm test -- --silent" }),
    custom("supervisor.processes", { busy }),
  ]);

/** `ready` is what the run's page says once it has reached its state and has loaded its log. */
export const PLAYS = {
  quiet: { title: "Fix the cart's rounding", ending: runTests(true), ready: /Quiet.*Live/s },
  hung: {
    title: "Upgrade the Postgres driver",
    body: { timeouts: { stall: "12s", tool: "12s", warning: "10m" } },
    ending: runTests(false),
    ready: /Looks hung.*Live/s,
  },
  dead: {
    title: "Move the images to the CDN",
    body: { timeouts: { heartbeat: "12s", warning: "10m" } },
    isSilenced: true,
    ready: /Looks dead.*Live/s,
  },
  waiting: {
    title: "Publish the release",
    async ending(run) {
      const command = "git tag v4.2.0 &&\n  npm publish --tag latest";
      await ask(run, "Bash", JSON.stringify({ command, description: "Publish 4.2.0" }));
      const options = [{ label: "Everyone" }, { label: "Maintainers" }];
      await ask(run, "", JSON.stringify({ questions: [{ question: "Tell whom?", options }] }));
    },
    ready: /asks permission.*Live/s,
  },
  late: {
    title: "Mend the flaky login test",
    body: { onStall: "detach", timeouts: { stall: "7s", warning: "4s" }, nudges: 0 },
    ending: (run) => run.ended().then(() => speak(run, "All 412 tests pass, and it is pushed.")),
    ready: /Failed.*is pushed/s,
  },
  completed: {
    title: "Round totals once",
    isSilenced: true,
    async ending(run) {
      await run.append([say(ANSWER, "answer"), { ...FINISHED, result: ANSWER }]);
      await upload(run, "changes.patch", PATCH);
      await upload(run, "reports/junit.xml", "<testsuites/>");
      await run.exit();
    },
    ready: /Completed.*Complete/s,
  },
};

/** The run is in `beating` for as long as it should get heartbeats. */
export async function play(worker, beating, { title, body, ending, isSilenced }) {
  const run = await worker.createRun({
    title,
    threadId: title.toLowerCase().replace(/\W+/g, "-"),
    owner: "acme",
    messages: [{ role: "user", content: `${title}. The details are in ticket 4182.` }],
    tools: [{ name: "get_ticket" }],
    metadata: { repo: "acme/shop" },
    budget: { usd: 5 },
    ...body,
  });
  await run.agent("heartbeat", { headers: { "runwarden-can": "message, interrupt, collect" } });
  beating.add(run);
  await investigate(run);
  if (isSilenced) beating.delete(run);
  await ending?.(run);
  return run;
}
