// What the tests of checkpoints and retries share.
import { gunzipSync } from "node:zlib";
import { check, Receiver, Run, until, warnings } from "./index.js";

/** Waits until the run has ended and has handed in its work. Gives the codes of its warnings. */
export async function settled(run, timeout) {
  await run.until(({ status, collecting }) => status !== "running" && !collecting, timeout);
  return warnings(await run.chunks({ late: true }));
}

/**
 * Only an agent may read checkpoints, so `use` gets the routes of a run that is made for that. It
 * waits in the queue while the thread is busy, and so does not take the thread from a live run.
 */
async function asAgent(worker, threadId, use) {
  const reader = await worker.createRun({ threadId, launch: false, ifBusy: "queue" });
  const path = `/_agent/${reader.runId}/checkpoints`;
  const options = { token: reader.agentToken };
  try {
    return await use({
      list: async () => (await check(worker.request("GET", path, options))).checkpoints,
      read: async (id) => (await worker.open("GET", `${path}/${id}`, options)).bytes(),
    });
  } finally {
    await reader.cancel({ force: true });
  }
}

/** The thread's checkpoints, newest first. */
export const checkpoints = (worker, threadId) => asAgent(worker, threadId, ({ list }) => list());

/** Waits for a checkpoint whose archive matches every pattern, and gives that archive as text. */
export function checkpointWith(worker, threadId, patterns, timeout) {
  return asAgent(worker, threadId, ({ list, read }) => {
    let seen;
    const poll = async () => {
      const [newest] = await list();
      if (!newest || newest.checkpointId === seen) return false;
      seen = newest.checkpointId;
      const bytes = await read(seen);
      // Two later checkpoints may have pushed this one out meanwhile.
      const isGzip = bytes[0] === 0x1f;
      const text = isGzip ? gunzipSync(bytes).toString() : "";
      return patterns.every((pattern) => pattern.test(text)) && text;
    };
    return until(poll, { timeout, interval: 200, describe: () => `a checkpoint with ${patterns}` });
  });
}

/** A runner that only notes its launches, so that a test can give each one a sandbox. */
export async function startLaunches(t) {
  const receiver = await Receiver.start();
  t.after(() => receiver.stop());
  return {
    vars: { RUNNER_URL: receiver.url, RUNNER_SECRET: `whsec_${btoa("a".repeat(24))}` },
    /** The run with this id, with the tokens of its launch. */
    async run(worker, runId) {
      return new Run(worker, (await receiver.waitFor(({ body }) => body?.runId === runId)).body);
    },
  };
}

/** Has the watchdog notice soon that the run's supervisor has gone. Gives the id of the retry. */
export async function retried(run) {
  await run.patch({ timeouts: { heartbeat: "3s", warning: "1s" } });
  const { retriedAs } = await run.until((record) => record.retriedAs);
  // A busy machine must not lose the retry too.
  await run.api.request("PATCH", `/runs/${retriedAs}`, {
    body: { timeouts: { heartbeat: "90s" } },
  });
  return retriedAs;
}
