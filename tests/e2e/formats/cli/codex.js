import { mkdirSync } from "node:fs";

export const CONVERSATION = "01a2ac61-a52f-74d3-9681-cefae8580e96";

/** What `codex exec` prints, as the first release started it. */
const execLines = (usage) => [
  { type: "thread.started", thread_id: CONVERSATION },
  { type: "turn.started" },
  { type: "item.completed", item: { id: "item_0", type: "agent_message", text: "Done." } },
  { type: "turn.completed", usage },
];

/** Plays `codex app-server`. It runs in a process of its own. */
async function appServer(threadId, usage) {
  const { writeFileSync } = await import("node:fs");
  const { createInterface } = await import("node:readline");
  const emit = (line) => console.log(JSON.stringify(line));
  const total = {
    inputTokens: usage.input_tokens,
    cachedInputTokens: usage.cached_input_tokens,
    outputTokens: usage.output_tokens,
  };
  for await (const line of createInterface({ input: process.stdin })) {
    const { id, method, params } = JSON.parse(line);
    if (id !== undefined) emit({ id, result: { thread: { id: threadId } } });
    if (method === "thread/resume") writeFileSync("resumed", params.threadId);
    if (method !== "turn/start") continue;
    const turn = { id: "turn", status: "completed" };
    emit({ method: "turn/started", params: { threadId, turn } });
    emit({ method: "thread/tokenUsage/updated", params: { threadId, tokenUsage: { total } } });
    emit({ method: "turn/completed", params: { threadId, turn } });
  }
}

/**
 * Puts a stand-in for Codex in the sandbox, and gives the variables under which it is found.
 * It writes the id of a conversation that it resumes to the file `resumed` in its working folder.
 * Like the real one, it reports the tokens of the whole conversation so far.
 */
export function installCodex(box, usage) {
  const server = box.path("bin/server.mjs");
  const program = [
    "#!/bin/sh",
    `case " $* " in *" app-server "*) exec '${process.execPath}' '${server}' ;; esac`,
    "cat > /dev/null",
    ...execLines(usage).map((line) => `echo '${JSON.stringify(line)}'`),
  ];
  mkdirSync(box.path("bin"));
  box.write("bin/codex", program.join("\n"), { mode: 0o755 });
  box.write("bin/server.mjs", `await (${appServer})(...${JSON.stringify([CONVERSATION, usage])})`);
  box.write("runner.toml", `[agent]\nname = "codex"`);
  return { PATH: `${box.path("bin")}:${process.env.PATH}` };
}
