// Stands in for Claude Code, whose driver passes a message on while a tool runs. Its prompt is
// `listen` or `ask`. Each later message is the time at which it was sent, or `end`, and it appends
// how many microseconds each took to the file `delays`.

import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { clock } from "./events.ts";

const TOOL = { id: "t1", name: "Bash", input: { command: "npm test" } };

const print = (line: object) => console.log(JSON.stringify({ session_id: "bench", ...line }));

function begin(prompt: string): void {
  print({ type: "system", subtype: "init" });
  print({ type: "assistant", message: { id: "m1", content: [{ type: "tool_use", ...TOOL }] } });
  if (prompt !== "ask") return;
  const { id: tool_use_id, name: tool_name, input } = TOOL;
  const request = { subtype: "can_use_tool", tool_use_id, tool_name, input };
  print({ type: "control_request", request_id: "r1", request });
}

function end(): void {
  const content = [{ type: "tool_result", tool_use_id: TOOL.id, content: "passed" }];
  print({ type: "user", message: { role: "user", content } });
  print({ type: "result", subtype: "success", is_error: false, result: "Done." });
}

for await (const text of createInterface({ input: process.stdin })) {
  const readAt = clock();
  const line = JSON.parse(text);
  if (line.type === "control_request") {
    const response = { subtype: "success", request_id: line.request_id, response: {} };
    print({ type: "control_response", response });
  } else if (line.type === "control_response") end();
  else {
    print({ ...line, isReplay: true });
    const said = line.message.content[0].text ?? line.message.content;
    if (said === "end") end();
    else if (/^[\d.]+$/.test(said)) appendFileSync("delays", `${readAt - Number(said)}\n`);
    else begin(said);
  }
}
