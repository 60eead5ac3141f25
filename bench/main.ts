import { parseArgs } from "node:util";
import { type Figure, summarize } from "./figure.ts";
import { cells, machine, table } from "./report.ts";
import { deletion, overheads, rowsPerEvent, silentHour } from "./rows/cost.ts";
import { dashboard } from "./rows/dashboard.ts";
import { coldStart, size } from "./rows/deployment.ts";
import { artifact, unchangedFolder } from "./rows/files.ts";
import { create, ingestHttp, ingestLink, ingestTools, tool } from "./rows/floor.ts";
import { longLog, manyRuns } from "./rows/growth.ts";
import { masking } from "./rows/masking.ts";
import { largeRequests, replayMemory } from "./rows/memory.ts";
import { burst, latency, replay, wholeRun } from "./rows/streaming.ts";
import { approvalWait, messageLatency } from "./rows/talking.ts";
import { type Row, Session, type Settings } from "./session.ts";

const ROWS = new Map<string, Row>([
  ["ingest-http", ingestHttp],
  ["ingest-link", ingestLink],
  ["ingest-tools", ingestTools],
  ["run", wholeRun],
  ["masking", masking],
  ["replay", replay],
  ["burst", burst],
  ["latency", latency],
  ["message", messageLatency],
  ["tool", tool],
  ["create", create],
  ["rows", rowsPerEvent],
  ["delete", deletion],
  ["overheads", overheads],
  ["silence", silentHour],
  ["approval", approvalWait],
  ["artifact", artifact],
  ["checkpoint", unchangedFolder],
  ["dashboard", dashboard],
  ["size", size],
  ["cold-start", coldStart],
  ["many-runs", manyRuns],
  ["long-log", longLog],
  ["replay-memory", replayMemory],
  ["large-requests", largeRequests],
]);

const USAGE = `Usage: scripts/bench [OPTION…] [ROW…]

Prints a Markdown table of medians, ranges and ratios. A missed target does not fail it.
Rows (all by default): ${[...ROWS.keys()].join(" ")}

  --json        print JSON instead
  --rounds N    take N samples of each timed row
  --profile     also take a CPU profile of Runwarden in each interleaved row
  --real-hour   play the silent hour in real time, and let the approvals wait an hour
  --quick       tiny loads, only to see that the benchmark works
  --no-build    use the builds that are there ($RUNWARDEN_BUILD and $RUNWARDEN_BIN name others)`;

function parse() {
  const flag = { type: "boolean", default: false } as const;
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      json: flag,
      rounds: { type: "string" },
      profile: flag,
      "real-hour": flag,
      quick: flag,
      "no-build": flag,
      help: { ...flag, short: "h" },
    },
  });
  const unknown = positionals.find((name) => !ROWS.has(name));
  if (unknown) throw new Error(`There is no row named ${unknown}`);
  if (!/^[1-9]\d*$/.test(values.rounds ?? "1")) throw new Error("--rounds takes a number from 1");
  const settings: Settings = {
    quick: values.quick,
    rounds: values.rounds ? Number(values.rounds) : undefined,
    profile: values.profile,
    realHour: values["real-hour"],
  };
  const rows = [...ROWS].filter(([name]) => !positionals.length || positionals.includes(name));
  return { rows, settings, json: values.json, help: values.help };
}

let command: ReturnType<typeof parse>;
try {
  command = parse();
} catch (error) {
  console.error(`error: ${(error as Error).message}\n\n${USAGE}`);
  process.exit(2);
}
if (command.help) {
  console.log(USAGE);
  process.exit();
}

const results: { row: string; seconds: number; clientCpu: number; figures: Figure[] }[] = [];
for (const [row, measure] of command.rows) {
  const [start, cpu] = [performance.now(), process.cpuUsage()];
  try {
    const figures = (await measure(new Session(row, command.settings))).map(summarize);
    const { user, system } = process.cpuUsage(cpu);
    const seconds = (performance.now() - start) / 1000;
    const clientCpu = (user + system) / 1e6 / seconds;
    results.push({ row, seconds, clientCpu, figures });
    console.error(`${row}: ${seconds.toFixed(0)} s, client ${(100 * clientCpu).toFixed(0)}% busy`);
    for (const figure of figures) console.error(`  ${cells(figure).filter(Boolean).join(" | ")}`);
  } catch (error) {
    console.error(`${row} failed:`, error);
    process.exitCode = 1;
  }
}

console.log(
  command.json
    ? JSON.stringify({ machine: machine(), settings: command.settings, rows: results }, null, 2)
    : `${machine()}\n\n${table(results)}`,
);
