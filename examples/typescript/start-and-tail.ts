// Starts a run and prints what its agent says. With a runner configured, as under `scripts/dev`:
//   RUNWARDEN_URL=http://localhost:8787 RUNWARDEN_API_KEY=… node examples/typescript/start-and-tail.ts "Hello"
import { setTimeout as sleep } from "node:timers/promises";
import type { Created, CreateRun, Entry, Record, StatusFrame } from "../../openapi/runwarden.d.ts";

const base = process.env.RUNWARDEN_URL ?? "http://localhost:8787";
const MOST_RETRIES = 60;

async function start(request: CreateRun): Promise<Created> {
  const response = await fetch(new URL("/runs", base), {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.RUNWARDEN_API_KEY}` },
    body: JSON.stringify(request),
  });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) as Created;
}

/** Gives each event once, through deploys and lost connections, and returns the ended run. */
async function tail(run: Created, onEntry: (entry: Entry) => void): Promise<Record> {
  let lastSeq = -1;
  for (let retries = 0; retries < MOST_RETRIES; retries++) {
    const path = `/runs/${run.runId}/stream?lastSeq=${lastSeq}&token=${run.viewerToken}`;
    const socket = new WebSocket(new URL(path, base));
    const record = await new Promise<Record | undefined>((resolve) => {
      socket.onopen = () => (retries = 0);
      socket.onclose = socket.onerror = () => resolve(undefined);
      socket.onmessage = ({ data }) => {
        const frame: Entry | StatusFrame = JSON.parse(data);
        if ("record" in frame) return resolve(frame.record);
        lastSeq = frame.seq;
        onEntry(frame);
      };
    });
    if (record) return record;
    await sleep(1000);
  }
  throw new Error("The coordinator cannot be reached");
}

const run = await start({
  messages: [{ id: "1", role: "user", content: process.argv[2] ?? "Hello" }],
});
const record = await tail(run, ({ chunk }) => {
  if (chunk.type === "TEXT_MESSAGE_CONTENT") process.stdout.write(String(chunk.delta));
});
console.log(`\n${record.status}${record.error ? `: ${record.error.message}` : ""}`);
process.exitCode = record.status === "completed" ? 0 : 1;
