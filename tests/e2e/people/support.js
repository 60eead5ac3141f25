import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { ROOT, until } from "../support/index.ts";

const BINARY = process.env.RUNWARDEN_BIN ?? join(ROOT, "target/release/runwarden");

/** Starts a program with a coordinator's address and key. `done` resolves when it has exited. */
export function start(worker, args, { env, program = BINARY } = {}) {
  const child = spawn(program, args, {
    env: { RUNWARDEN_URL: worker.url, RUNWARDEN_API_KEY: worker.key, ...env },
    timeout: 120_000,
  });
  const process = { child, stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => (process[name] += text));
  }
  process.done = once(child, "close").then(([code]) => ({ ...process, code }));
  process.says = (pattern) =>
    until(() => pattern.test(process.stdout + process.stderr), {
      describe: () => `${pattern} in ${process.stdout}${process.stderr}`,
    });
  return process;
}

export const say = (delta, messageId = "m") => ({ type: "TEXT_MESSAGE_CONTENT", messageId, delta });

export const openTool = (toolCallName, toolCallId = toolCallName) => ({
  type: "TOOL_CALL_START",
  toolCallId,
  toolCallName,
});

export const FINISHED = { type: "RUN_FINISHED" };
export const NEEDS_APPROVAL = { tools: [{ name: "publish", approval: true }] };
