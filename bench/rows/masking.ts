import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { ratioAtLeast } from "../figure.ts";
import { withWorkers } from "../platform.ts";
import { number } from "../report.ts";
import { type Row, rate } from "../session.ts";
import { hasOption, node, supervise } from "../supervisor.ts";

/** How real credentials begin. Some deltas end like the start of one, and so must be held back. */
const PREFIXES = [
  "sk-ant-",
  "sk-proj-",
  "ghp_",
  "github_pat_",
  "AKIA",
  "xoxb-",
  "npm_",
  "eyJ",
  "re_",
];

export const masking: Row = (session) =>
  withWorkers(["runwarden"], async ([worker]) => {
    if (!hasOption("--secret")) return [];
    const events = session.size(100_000, 200);
    const values = [...PREFIXES, "postgres://app:"].map(
      (prefix) => prefix + randomBytes(24).toString("base64url"),
    );
    const secrets = Object.fromEntries(values.map((value, index) => [`SECRET_${index}`, value]));
    const play = (isMasked: boolean) => async () => {
      const run = await worker.createRun(isMasked ? { secrets } : {});
      const args = ["--format", "ag-ui", "--", ...node("agent.ts"), String(events)];
      const speed = await rate(events, () => supervise(run, args));
      const { status, lastSeq, result } = await run.record();
      assert.ok(status === "completed" && lastSeq > events);
      // The agent's result is the first secret, which shows that it had one and that it was masked.
      if (isMasked) assert.ok(result && !result.includes(values[0]), `the result is ${result}`);
      return speed;
    };
    const { masked, plain } = await session.interleave(worker, 9, {
      masked: play(true),
      plain: play(false),
    });
    return [
      {
        work: `${number(events)} events through \`runwarden run\`, with ${values.length} secrets`,
        unit: "events/s",
        runwarden: masked,
        baseline: { name: "no secrets", samples: plain },
        target: ratioAtLeast(0.9),
      },
    ];
  });
