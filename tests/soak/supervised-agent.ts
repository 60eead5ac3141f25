import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT, type Run, sleep } from "../e2e/support/index.ts";
import { contentOf, planFiles } from "./files.ts";
import type { Ledger } from "./ledger.ts";
import type { Random } from "./random.ts";

const CLI = process.env.RUNWARDEN_BIN ?? join(ROOT, "target/release/runwarden");
const AGENT = join(import.meta.dirname, "agent-process.ts");
const ACP_AGENT = join(import.meta.dirname, "acp-process.ts");
const ACP = ["--format", "acp", "--permissions", "ask", "--prompt", "Work."];
/** The exit codes with which the supervisor reports trouble of its own, rather than its child's. */
const GAVE_UP = [124, 125];

/** Plays a run as a real process under a real `runwarden run`. If it `can` take messages, by ACP. */
export async function supervise(run: Run, ledger: Ledger, random: Random, signal: AbortSignal) {
  const cwd = mkdtempSync(join(tmpdir(), "runwarden-soak-"));
  const journal = join(cwd, "journal");
  writeFileSync(journal, "");
  let linesRead = 0;
  const readJournal = () => {
    for (const line of readFileSync(journal, "utf8").split("\n").slice(linesRead, -1)) {
      const { event, call, answered, approval, outcome, taken, ...facts } = JSON.parse(line);
      if (event) ledger.sent.push(event);
      if (call) ledger.calls.push(call);
      if (answered) Object.assign(ledger.calls.at(-1) ?? {}, answered);
      if (approval) ledger.approvals.push(approval);
      if (outcome) Object.assign(ledger.approvals.at(-1) ?? {}, { outcome });
      if (taken) {
        ledger.taken.push({ text: taken, offset: ledger.sent.length });
        // This stands for the receipt, which the supervisor writes.
        ledger.sent.push({});
      }
      Object.assign(ledger, facts);
      linesRead++;
    }
  };

  const wakeFile = join(cwd, "wake");
  const node = ["--", process.execPath];
  const agent =
    ledger.can.length > 0
      ? [...ACP, ...node, ACP_AGENT, ledger.name, random.name, journal]
      : [
          "--format",
          "ag-ui",
          ...node,
          AGENT,
          ledger.kind,
          ledger.name,
          random.name,
          journal,
          wakeFile,
        ];
  const patience = ["--connect-timeout", "3m", "--teardown-timeout", "3m"];
  const options = ["--quiet", "--dir", cwd, ...patience];
  if (ledger.kind === "healthy" || ledger.kind === "wedged") {
    ledger.files = planFiles(random.fork("files"));
    mkdirSync(join(cwd, "out"));
    for (const file of ledger.files) writeFileSync(join(cwd, file.name), contentOf(file));
    options.push("--artifact", "out/*");
  }
  const cli = spawn(CLI, ["run", ...options, ...agent], {
    cwd,
    env: {
      PATH: process.env.PATH,
      RUNWARDEN_URL: run.api.url,
      RUNWARDEN_RUN_ID: run.runId,
      RUNWARDEN_AGENT_TOKEN: run.agentToken,
      RUNWARDEN_BRIDGE_TOKEN: run.bridgeToken,
    },
    stdio: ["ignore", "ignore", "pipe"],
  });
  const said = cli.stderr.toArray();
  const exited = once(cli, "exit");
  while (!(await Promise.race([exited, sleep(200)]))) {
    readJournal();
    if (ledger.wokenAt) writeFileSync(wakeFile, "");
    if ((ledger.kind === "killed" && ledger.finished) || signal.aborted) cli.kill("SIGKILL");
  }
  readJournal();

  const [code] = await exited;
  // A supervisor that exits by itself has had everything acknowledged.
  if (code !== null) ledger.acknowledged = ledger.sent.length;
  if (GAVE_UP.includes(code) || (code === null && ledger.kind !== "killed")) {
    ledger.surprises.push(`runwarden run ended with ${code}: ${(await said).join("").slice(-500)}`);
  }
  rmSync(cwd, { recursive: true, force: true });
}
