// An append, a status read and an alarm must cost the same however much is stored.

import { check, type Run } from "../../tests/e2e/support/index.ts";
import { append, bearer, send } from "../client.ts";
import { event } from "../events.ts";
import { type Measurement, ratioAtLeast, ratioAtMost } from "../figure.ts";
import { fill } from "../logs.ts";
import { type Endpoint, withWorkers } from "../platform.ts";
import { number } from "../report.ts";
import { type Row, repeat, type Session } from "../session.ts";
import { atRest, since } from "./cost.ts";

const THREAD = { threadId: "grown", ifBusy: "parallel" };
const CLIENTS = 20;
/** The lowest ratio that still counts as the same speed. It leaves room for a noisy machine. */
const AS_FAST = 0.8;

const ONE_EVENT = Buffer.from(event(0));
const read = (run: Run, headers = {}) =>
  send(run.api.url + run.path, { ...bearer(run.api.key), ...headers });

const OPERATIONS = {
  append: (run: Run) => append(run, ONE_EVENT),
  status: read,
  "alarm from cold": (run: Run) => read(run, { "meter-alarm": "1" }),
};

export const manyRuns: Row = (session) =>
  withWorkers(["metered"], async ([worker]) => {
    const runs = session.size(10_000, 40);
    const settle = async () => {
      const { runId, agentToken } = await check(worker.request("POST", "/runs", { body: THREAD }));
      await send(`${worker.url}/_agent/${runId}/exit`, bearer(agentToken), '{"code":0}');
    };
    await Promise.all(Array.from({ length: CLIENTS }, () => repeat(runs / CLIENTS, settle)));
    const [large, small] = [await worker.createRun(THREAD), await worker.createRun()];
    await large.until((record) => record.phase !== "queued");
    return compare(session, worker, `With ${number(runs)} settled runs`, "none", { large, small });
  });

export const longLog: Row = (session) =>
  withWorkers(["metered"], async ([worker]) => {
    const events = session.size(1_000_000, 2000);
    const [large, small] = [await worker.createRun(), await worker.createRun()];
    await fill(large, events);
    await fill(small, 1000);
    return compare(session, worker, `At event ${number(events)}`, "at 1,000", { large, small });
  });

async function compare(
  session: Session,
  worker: Endpoint,
  subject: string,
  name: string,
  runs: { large: Run; small: Run },
): Promise<Measurement[]> {
  const measurements: Measurement[] = [];
  const count = session.size(200, 3);
  for (const run of Object.values(runs)) await OPERATIONS.append(run);
  await atRest(worker);
  const rowsOf = async (run: Run) => {
    const before = await worker.meter();
    for (const operation of Object.values(OPERATIONS)) await operation(run);
    const { rowsRead, rowsWritten } = since(before, await worker.meter());
    return [rowsRead + rowsWritten];
  };
  for (const [label, operation] of Object.entries(OPERATIONS)) {
    const { large, small } = await session.interleave(worker, 7, {
      large: () => repeat(count, () => operation(runs.large)),
      small: () => repeat(count, () => operation(runs.small)),
    });
    measurements.push({
      work: `${subject}: ${label}`,
      unit: "requests/s",
      runwarden: large,
      baseline: { name, samples: small },
      target: ratioAtLeast(AS_FAST),
    });
  }
  measurements.push({
    work: `${subject}: rows read and written by those three`,
    unit: "rows",
    runwarden: await rowsOf(runs.large),
    baseline: { name, samples: await rowsOf(runs.small) },
    target: ratioAtMost(1.25),
  });
  return measurements;
}
