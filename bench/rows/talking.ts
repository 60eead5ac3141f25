// Talking to a live agent: how soon it hears a message, and what a wait for a person costs.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Json, type Run, sleep, until } from "../../tests/e2e/support/index.ts";
import { bearer, send } from "../client.ts";
import { clock } from "../events.ts";
import { atLeast, atMost, type Measurement, quantile } from "../figure.ts";
import { type Endpoint, withWorkers } from "../platform.ts";
import type { Row } from "../session.ts";
import { hasOption, node, supervise } from "../supervisor.ts";
import type { Reading } from "../workers/meter.ts";
import { atRest, HOUR, since } from "./cost.ts";

/** The runtime hibernates an object that has been idle for 10 s. */
const TIME_TO_HIBERNATE = 12_000;
const TOOLS = [{ name: "publish", via: "app", approval: true }];

const claude = (prompt: string) => [
  "--agent",
  "claude",
  "--permissions",
  "ask",
  "--prompt",
  prompt,
];

/** Whether both builds have messages and prompts. Older ones are measured too, for comparison. */
async function canTalk(worker: Endpoint): Promise<boolean> {
  const run = await worker.createRun();
  const { status } = await worker.request("GET", `${run.path}/messages`);
  await run.exit();
  const can = status !== 404 && hasOption("--permissions");
  if (!can) console.error("Left out: these builds have no messages and no prompts.");
  return can;
}

export const messageLatency: Row = (session) =>
  withWorkers(["runwarden"], async ([worker]) => {
    if (!(await canTalk(worker))) return [];
    const count = session.size(200, 5);
    const { rounds } = await session.interleave(worker, 3, {
      rounds: (isWarmUp) => timeMessages(worker, isWarmUp ? 50 : count),
    });
    const at = (share: number) => rounds.map((delays) => quantile(delays, share));
    const work = "A message, from its `POST` to the agent's stdin, p50";
    return [
      { work, unit: "ms", runwarden: at(0.5), target: atMost(20) },
      { work: "The same, p99", unit: "ms", runwarden: at(0.99) },
    ];
  });

/** Sends messages one at a time, and gives the milliseconds that each took. */
async function timeMessages(worker: Endpoint, count: number): Promise<number[]> {
  const run = await worker.createRun({ launch: false });
  const say = (content: string) => {
    const headers = { ...bearer(worker.key), "idempotency-key": content };
    return send(`${worker.url}${run.path}/messages`, headers, JSON.stringify({ content }));
  };
  const work = async (folder: string) => {
    const file = join(folder, "delays");
    writeFileSync(file, "");
    const read = () => readFileSync(file, "utf8").split("\n").slice(0, -1);
    await run.until(({ watchdog }) => watchdog.open.some(({ kind }: Json) => kind === "tool"));
    for (let sent = 1; sent <= count; sent++) {
      await say(String(clock()));
      await until(() => read().length === sent, { interval: 20 });
    }
    const lines = read();
    await say("end");
    return lines.map((microseconds) => Number(microseconds) / 1000);
  };
  const delays = await supervise(run, claude("listen"), { work });
  assert.equal((await run.record()).status, "completed");
  return delays;
}

export const approvalWait: Row = (session) =>
  withWorkers(["metered", "metered", "runwarden"], async ([forTool, forPrompt, probed]) => {
    const duration = session.settings.realHour ? HOUR : session.size(200_000, TIME_TO_HIBERNATE);
    const measure = async (subject: string, worker: Endpoint, args: string[]) => {
      const run = await worker.createRun({ launch: false, tools: TOOLS });
      const cost = await supervise(run, args, { work: () => keepWaiting(worker, run, duration) });
      assert.equal((await run.record()).status, "completed");
      return figures(subject, cost);
    };
    const waits = [measure("A host tool's approval", forTool, ["--", ...node("caller.ts")])];
    if (await canTalk(probed))
      waits.push(measure("The agent's own prompt", forPrompt, claude("ask")));
    return (await Promise.all(waits)).flat();
  });

type Cost = Reading & { seconds: number };

/** Leaves the run's approval waiting, and then gives it. The run has the default limits. */
async function keepWaiting(worker: Endpoint, run: Run, duration: number): Promise<Cost> {
  const { callId, origin } = await run.call("approval");
  // The supervisor reports once that a plain command is idle, whether or not anything waits.
  if (origin !== "agent" && hasOption("--nudges")) await run.until(({ agent }) => agent.processes);
  const before = await atRest(worker);
  const start = performance.now();
  await sleep(duration - TIME_TO_HIBERNATE);
  // The read at the end must not find the object still awake from one of the watchdog's checks.
  await until(
    async () => {
      const { alarms } = await worker.meter();
      await sleep(TIME_TO_HIBERNATE);
      return (await worker.meter()).alarms === alarms;
    },
    { describe: () => "a pause between alarms in which the object could hibernate" },
  );
  assert.equal((await run.calls("approval")).length, 1);
  const cost = since(before, await worker.meter());
  const seconds = Math.round((performance.now() - start) / 1000);

  await run.answer(callId, { approve: true });
  if (origin !== "agent") await run.answer(callId, { result: "published" });
  return { ...cost, seconds };
}

function figures(subject: string, { seconds, alarms, constructions, rowsWritten }: Cost) {
  const events = `${alarms} checks and one read`;
  return [
    {
      work: `${subject}, waiting ${seconds} s: of ${events}, those that woke it from hibernation`,
      unit: "wake-ups",
      runwarden: [constructions],
      target: atLeast(alarms + 1),
    },
    {
      work: "Written in that wait",
      unit: "rows",
      runwarden: [rowsWritten],
      target: atMost(alarms),
    },
  ] satisfies Measurement[];
}
