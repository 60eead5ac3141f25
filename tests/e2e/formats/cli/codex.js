import { mkdirSync } from "node:fs";

export const CONVERSATION = "01a2ac61-a52f-74d3-9681-cefae8580e96";

/**
 * Puts a stand-in for Codex in the sandbox, and gives the variables under which it is found.
 * It writes its arguments to the file `arguments` in its working folder. Like the real one, it
 * reports the tokens of the whole conversation so far.
 */
export function installCodex(box, usage) {
  const lines = [
    { type: "thread.started", thread_id: CONVERSATION },
    { type: "turn.started" },
    { type: "item.completed", item: { id: "item_0", type: "agent_message", text: "Done." } },
    { type: "turn.completed", usage },
  ];
  const program = [
    "#!/bin/sh",
    `printf '%s\\n' "$@" > arguments`,
    "cat > /dev/null",
    ...lines.map((line) => `echo '${JSON.stringify(line)}'`),
  ];
  mkdirSync(box.path("bin"));
  box.write("bin/codex", program.join("\n"), { mode: 0o755 });
  box.write("runner.toml", `[agent]\nname = "codex"`);
  return { PATH: `${box.path("bin")}:${process.env.PATH}` };
}
