// A stand-in for Claude Code in two-way mode. It writes the text of each turn to the file that is its
// first argument, and succeeds.
import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

const emit = (line) => console.log(JSON.stringify(line));

for await (const line of createInterface({ input: process.stdin })) {
  const { type, request_id, uuid, message } = JSON.parse(line);
  if (type === "control_request") {
    emit({ type: "control_response", response: { subtype: "success", request_id, response: {} } });
  } else if (type === "user") {
    writeFileSync(process.argv[2], message.content.map(({ text }) => text).join(""));
    emit({ type: "system", subtype: "init", session_id: "s" });
    emit({ type: "user", isReplay: true, uuid, message });
    emit({ type: "result", is_error: false });
  }
}
