/** Microseconds on a clock that all processes of the machine share. */
export function clock(): number {
  return Number(process.hrtime.bigint() / 1000n);
}

export const EVENT_BYTES = 120;

const HEAD = '{"type":"TEXT_MESSAGE_CONTENT","messageId":"m1","delta":"';
const WORDS = " the quick brown fox jumps over the lazy dog".repeat(3);

/** An AG-UI event of `EVENT_BYTES`, whose text begins with `stamp`. */
export function event(stamp: number): string {
  return `${`${HEAD}${stamp}${WORDS}`.slice(0, EVENT_BYTES - 2)}"}`;
}

export function stampOf(frame: string): number | undefined {
  const stamp = /"delta":"(\d+)/.exec(frame)?.[1];
  return stamp === undefined ? undefined : Number(stamp);
}

export function batch(count: number): string {
  return Array.from({ length: count }, (_, index) => event(index)).join("\n");
}

/**
 * The batch at `offset` of a log in which a short text comes before each tool call. The agent reads,
 * edits and tests one file after another. It runs the same test each time, and that is no loop.
 */
export function toolBatch(offset: number, count: number): string {
  const first = offset / EVENTS_OF_A_CALL;
  const calls = Array.from({ length: count / EVENTS_OF_A_CALL }, (_, index) => call(first + index));
  return calls.flatMap((events) => events.map((each) => JSON.stringify(each))).join("\n");
}

const EVENTS_OF_A_CALL = 5;

function call(number: number): object[] {
  const path = `/work/app/src/components/panel-${Math.floor(number / 3)}.tsx`;
  const source = `import { useState } from "react";\n\nexport function Panel${number}() {\n`;
  const [toolCallName, args, content] = [
    ["Read", { file_path: path, limit: 200 }, source.repeat(5)],
    ["Edit", { file_path: path, old_string: "var ", new_string: "const " }, `Updated ${path}`],
    ["Bash", { command: "npm test -- --run" }, "Test Files  12 passed (12)\nTests  96 passed (96)"],
  ][number % 3] as [string, object, string];
  const toolCallId = `toolu_${String(number).padStart(24, "0")}`;
  const timestamp = 1_798_000_000_000 + 2000 * number;
  const messageId = `result_${number}`;
  return [
    { type: "TEXT_MESSAGE_CHUNK", messageId: `text_${number}`, delta: "Now for the next step." },
    { type: "TOOL_CALL_START", toolCallId, toolCallName, timestamp },
    { type: "TOOL_CALL_ARGS", toolCallId, delta: JSON.stringify(args) },
    { type: "TOOL_CALL_END", toolCallId },
    { type: "TOOL_CALL_RESULT", toolCallId, messageId, content, timestamp: timestamp + 300 },
  ];
}
