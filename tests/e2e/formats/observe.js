import { createHash } from "node:crypto";
import { check } from "../support/index.ts";

/** Options for a request of the run's agent. Only a run with secrets is claimed by an instance. */
export const asClaimant = (run, headers) => ({
  token: run.agentToken,
  headers: { "runwarden-instance": "recorded", ...headers },
});

async function asViewer(worker, { path }) {
  const { viewerToken } = await worker.get(`${path}/viewer-token`);
  return check(worker.request("GET", path, { token: viewerToken }));
}

/** All that the API shows of some runs, with long texts replaced by their hashes. */
export async function observe(worker, runs) {
  const seen = { listed: (await worker.get("/runs")).runs, runs: [] };
  seen.owned = (await worker.get("/runs?owner=é")).runs;
  seen.thread = await worker.get("/threads/stored/messages");
  for (const run of runs) {
    // First, so that the record shows this contact every time.
    const body = { jsonrpc: "2.0", id: 1, method: "tools/list" };
    const path = `/_bridge/${run.runId}`;
    const read = (route) => worker.request("GET", `/_agent/${run.runId}/${route}`, asClaimant(run));
    seen.runs.push({
      bridge: await check(worker.request("POST", path, { token: run.bridgeToken, body })),
      ...(await check(worker.request("GET", `/_agent/${run.runId}`, { token: run.agentToken }))),
      viewersTitle: (await asViewer(worker, run)).title ?? null,
      events: await run.events({ late: true }),
      calls: await run.calls(),
      conversation: await worker.get(`/runs/${run.runId}/messages`),
      ...(await worker.get(`/runs/${run.runId}/artifacts`)),
      ...(await check(read("checkpoints"))),
      secretValues: (await read("secrets")).body.secrets,
    });
  }
  const shorten = (_, value) =>
    typeof value === "string" && value.length > 1000
      ? createHash("sha256").update(value).digest("hex")
      : value;
  return JSON.parse(JSON.stringify(seen, shorten));
}
