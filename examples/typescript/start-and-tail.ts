// Starts a run and prints what its agent says. With a runner configured, as under `scripts/dev`:
//   RUNWARDEN_URL=http://localhost:8787 RUNWARDEN_API_KEY=… node examples/typescript/start-and-tail.ts "Hello"
import { Runwarden } from "runwarden";

const runwarden = new Runwarden({
  url: process.env.RUNWARDEN_URL ?? "http://localhost:8787",
  key: process.env.RUNWARDEN_API_KEY,
});

const { runId } = await runwarden.createRun({
  messages: [{ id: "1", role: "user", content: process.argv[2] ?? "Hello" }],
});

// The tail gives each event once, through deploys and lost connections.
for await (const frame of runwarden.run(runId).tail({ webSocket: true })) {
  if ("record" in frame) {
    const { status, error } = frame.record;
    console.log(`\n${status}${error ? `: ${error.message}` : ""}`);
    process.exitCode = status === "completed" ? 0 : 1;
  } else if (frame.chunk.type === "TEXT_MESSAGE_CONTENT") {
    process.stdout.write(String(frame.chunk.delta));
  }
}
