// Reads back what the coordinator has stored, once the faults are over.

import { type Api, type Json, Run, until } from "../e2e/support/index.ts";
import { describeFile, type File } from "./files.ts";
import { hasFiles, type Ledger } from "./ledger.ts";
import { history } from "./talk-rules.ts";

/** Adds to each ledger what the coordinator has stored. `api` should bypass the faulty proxy. */
export async function audit(api: Api, ledgers: Ledger[]): Promise<void> {
  const created = ledgers.filter(({ runId }) => runId);
  for (const [threadId, runs] of Map.groupBy(created, (ledger) => ledger.threadId)) {
    for (const ledger of runs) {
      await readRun(api, ledger).catch((error) => {
        ledger.surprises.push(`it cannot be read: ${error}`);
      });
    }
    const known = runs.map(({ runId }) => runId).sort();
    const listed = await idsOnThread(api, threadId).catch((error) => [String(error)]);
    if (`${listed.sort()}` !== `${known}`) {
      runs[0]?.surprises.push(`its thread lists ${listed} instead of ${known}`);
    }
  }
  // A webhook that a kill cut off is repeated later. One that never comes is the checker's to find.
  await until(() => ledgers.every(hasItsWebhooks)).catch(() => {});
}

async function readRun(api: Api, ledger: Ledger): Promise<void> {
  const run = new Run(api, { runId: ledger.runId });
  ledger.record = await run.record();
  ledger.stored = await run.events({ late: true });
  // The soak's few messages fit in one page.
  const { messages } = await api.get(`${run.path}/messages`);
  const later = messages.filter(({ state }: Json) => state !== "opening");
  ledger.listed = later.filter(({ from }: Json) => from === "app");
  ledger.nudges = later.filter(({ from }: Json) => from !== "app");
  if (ledger.files) ledger.artifacts = await download(run);
}

async function download({ api, path }: Run): Promise<File[]> {
  const files: File[] = [];
  for (const { name } of (await api.get(`${path}/artifacts`)).artifacts) {
    const encoded = name.split("/").map(encodeURIComponent).join("/");
    const response = await api.open("GET", `${path}/artifacts/${encoded}`);
    files.push(describeFile(name, new Uint8Array(await response.arrayBuffer())));
  }
  return files;
}

function hasItsWebhooks(ledger: Ledger): boolean {
  if (hasFiles(ledger) && ledger.record?.agent.exit && !ledger.settledAt) return false;
  const due = ledger.said.filter((said) => history(ledger, said).includes("undelivered"));
  return due.every(({ messageId }) => ledger.reportedUndelivered.has(String(messageId)));
}

async function idsOnThread(api: Api, threadId: string): Promise<string[]> {
  const ids: string[] = [];
  for (let cursor = ""; cursor !== null; ) {
    const query = new URLSearchParams({ threadId, ...(cursor && { cursor }) });
    const page = await api.get(`/runs?${query}`);
    ids.push(...page.runs.map(({ runId }: Json) => runId));
    cursor = page.cursor;
  }
  return ids;
}
