// Makes a fixture of what a real agent printed. It replaces the old one if RUNWARDEN_RECORD is set.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../e2e/cli/support/index.js";

/** Keys that are long, or differ between runs and machines, and that no driver reads. */
const TRIMMED = new Set(
  `uuid timestamp time written_at start_time end_time cwd output_file tools slash_commands skills
  agents plugins memory_paths capabilities subagent_stats tool_use_result tool_result_meta metadata
  responseHeaders responseBody begun_message_ids  modelUsage`.split(/\s+/),
);

/** Changes `env` so that the agent's stdout is copied, and gives the function that saves the copy. */
export function record(box, env, agent, name) {
  const [real, copy] = [join(env.PATH.split(":")[0], agent), box.path("stdout")];
  mkdirSync(box.path("bin"));
  const wrapper = `#!/bin/bash\nset -o pipefail\n'${real}' "$@" | tee '${copy}'\n`;
  box.write(`bin/${agent}`, wrapper, { mode: 0o755 });
  env.PATH = `${box.path("bin")}:${env.PATH}`;
  return () => {
    const trim = (key, value) => {
      if (TRIMMED.has(key)) return undefined;
      return typeof value === "string"
        ? value.replace(/(?<=^|\s)\/(tmp|run|var)\/\S+/g, "FILE")
        : value;
    };
    const lines = readFileSync(copy, "utf8").trimEnd().split("\n");
    const text = lines.map((line) => `${JSON.stringify(JSON.parse(line), trim)}\n`).join("");
    const fixture = join(ROOT, `cli/src/agents/tests/fixtures/${agent}-${name}.jsonl`);
    if (process.env.RUNWARDEN_RECORD) writeFileSync(fixture, text);
    else assert.ok(existsSync(fixture), `${fixture} has not been recorded`);
  };
}
