import { writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { answeredInAnOutage, type Ledger } from "./ledger.ts";
import { FULL, type Options, type Report, SHORT, soak } from "./soak.ts";
import { history } from "./talk-rules.ts";

const USAGE = `Usage: scripts/soak [OPTION…]

Exits with 1 if the checker finds a violation. The seed fixes each agent's script and the
sequence of faults; which request meets which fault still depends on timing.

  --seed TEXT      default ${FULL.seed}
  --runs N         runs at once; default ${FULL.runs}
  --real N         how many of them are real processes under \`runwarden run\`; default ${FULL.real}
  --queues N       threads beside them whose runs queue, hand in files and are retried; default ${FULL.queues}
  --kills N        default ${FULL.kills}
  --short          ${SHORT.runs} runs and ${SHORT.kills} kills
  --evidence FILE  save the report, with all that was seen of every run, as JSON
  --no-build       use the builds that are there ($RUNWARDEN_BUILD and $RUNWARDEN_BIN name others)`;

function parse(): { options: Options; evidence?: string } {
  const text = { type: "string" } as const;
  const flag = { type: "boolean" } as const;
  const { values } = parseArgs({
    options: {
      seed: text,
      runs: text,
      real: text,
      queues: text,
      kills: text,
      short: flag,
      evidence: text,
      "no-build": flag,
      help: { ...flag, short: "h" },
    },
  });
  if (values.help) {
    console.log(USAGE);
    process.exit();
  }
  const options = { ...(values.short ? SHORT : FULL), seed: values.seed ?? FULL.seed };
  for (const name of ["runs", "real", "queues", "kills"] as const) {
    if (!/^\d+$/.test(values[name] ?? "0")) throw new Error(`--${name} takes a whole number`);
    options[name] = Number(values[name] ?? options[name]);
  }
  return { options, evidence: values.evidence };
}

function totals({ runs }: Report): Record<string, number> {
  const sum = (count: (run: Ledger) => number) => runs.reduce((all, run) => all + count(run), 0);
  const calls = runs.flatMap((run) => run.calls);
  const said = runs.flatMap((run) => run.said);
  const histories = runs.flatMap((run) => run.said.map((each) => `${history(run, each)}`));
  const having = (states: string) => histories.filter((each) => each === states).length;
  const approvals = runs.flatMap((run) => run.approvals);
  const dead = runs.filter((run) => run.diedAt && run.record?.finishedAt);
  const waits = dead.map((run) => run.record.finishedAt - Number(run.diedAt));
  return {
    healthy: sum((run) => Number(run.kind === "healthy")),
    dozing: sum((run) => Number(run.kind === "dozing")),
    warningsAnsweredInAnOutage: sum((run) => Number(answeredInAnOutage(run))),
    wedged: sum((run) => Number(run.kind === "wedged")),
    killed: sum((run) => Number(run.kind === "killed")),
    nudged: sum((run) => Number(run.nudges.length > 0)),
    retries: sum((run) => Number(run.retryOf !== undefined)),
    filesHandedIn: sum((run) => run.artifacts.length),
    eventsAcknowledged: sum((run) => run.acknowledged),
    eventsTailed: sum((run) => run.tail?.events.length ?? 0),
    lateEvents: sum((run) => run.record?.lateEvents ?? 0),
    calls: calls.length,
    callsCutOff: calls.filter(({ answer }) => answer && "error" in answer).length,
    callsExecutedAgain: sum((run) => [...run.executions.values()].filter((n) => n > 1).length),
    messagesDelivered: having("queued,delivered"),
    messagesUndelivered: having("queued,undelivered"),
    lateReceipts: having("queued,undelivered,delivered"),
    messagesRefused: said.filter(({ refusal }) => refusal).length,
    interrupts: said.filter(({ messageId, interrupt }) => messageId && interrupt).length,
    prompts: approvals.filter(({ isPrompt }) => isPrompt).length,
    toolApprovals: approvals.filter(({ isPrompt }) => !isPrompt).length,
    longestSecondsToFailADeadRun: Math.round(Math.max(0, ...waits) / 1000),
  };
}

let command: ReturnType<typeof parse>;
try {
  command = parse();
} catch (error) {
  console.error(`error: ${(error as Error).message}\n\n${USAGE}`);
  process.exit(2);
}

console.log(command.options);
const report = await soak(command.options);
console.log({ ...report.faults, ...totals(report) });
for (const { rule, run, detail } of report.violations) console.log(`${rule}: ${run}: ${detail}`);
const seconds = Math.round(process.uptime());
console.log(`${report.violations.length} violations in ${report.runs.length} runs (${seconds} s)`);
if (command.evidence) {
  const plain = (_: string, value: unknown) =>
    value instanceof Map || value instanceof Set ? [...value] : value;
  writeFileSync(command.evidence, JSON.stringify(report, plain));
}
process.exitCode = report.violations.length > 0 ? 1 : 0;
