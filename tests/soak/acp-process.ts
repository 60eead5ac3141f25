// A healthy agent for `runwarden run --format acp --permissions ask`:
//   node acp-process.ts NAME SEED JOURNAL
// It notes the messages that it takes and what it asks for in the file JOURNAL, one JSON line each.

import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { Json } from "../e2e/support/index.ts";
import { callRelay, outcomeOf } from "./bridge.ts";
import type { Outcome } from "./ledger.ts";
import { Random } from "./random.ts";
import { LIMITS } from "./script.ts";

const [name, seed, journal] = process.argv.slice(2) as [string, string, string];
const random = new Random(seed);
const sessionId = "soak";
const PERMISSION_OPTIONS = [
  { optionId: "allowed", name: "Allow", kind: "allow_once" },
  { optionId: "denied", name: "Reject", kind: "reject_once" },
];

const note = (entry: object) => appendFileSync(journal, `${JSON.stringify(entry)}\n`);
const send = (message: object) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const update = (sessionUpdate: string, fields: object) =>
  send({ method: "session/update", params: { sessionId, update: { sessionUpdate, ...fields } } });
const say = (text: string) => update("agent_message_chunk", { content: { type: "text", text } });

const awaitedReplies = new Map<string, (result: Json) => void>();
let cancel = new AbortController();
let turns = 0;

async function askPermission(key: string): Promise<Outcome> {
  const toolCall = { toolCallId: key, title: "Bash", rawInput: { key } };
  const params = { sessionId, toolCall, options: PERMISSION_OPTIONS };
  const reply = new Promise<Json>((resolve) => awaitedReplies.set(key, resolve));
  send({ id: key, method: "session/request_permission", params });
  return (await reply).outcome.optionId ?? "interrupted";
}

async function work(key: string, signal: AbortSignal): Promise<void> {
  const isPrompt = random.percent(50);
  note({ approval: { key, isPrompt } });
  const outcome = isPrompt
    ? await askPermission(key)
    : outcomeOf(await callRelay({ tool: "deploy", key }, signal));
  note({ outcome });
  const silence = turns === 1 ? LIMITS.stall + LIMITS.warning + 3000 : random.between(0, 1500);
  await sleep(silence, undefined, { signal });
}

async function takeTurn(prompt: Json): Promise<Json> {
  for (const text of JSON.stringify(prompt).match(/<message .*?>/g) ?? []) note({ taken: text });
  cancel = new AbortController();
  const { signal } = cancel;
  const toolCallId = `${name} turn ${turns++}`;
  update("tool_call", { toolCallId, title: "Bash", kind: "execute", status: "in_progress" });
  await work(toolCallId, signal).catch((error) => {
    if (!signal.aborted) throw error;
  });
  if (signal.aborted) return { stopReason: "cancelled" };
  update("tool_call_update", { toolCallId, status: "completed" });
  say("Done.");
  return { stopReason: "end_turn" };
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params, result } = JSON.parse(line);
  if (method === "initialize") {
    const agentCapabilities = { mcpCapabilities: { http: true } };
    send({ id, result: { protocolVersion: 1, agentCapabilities } });
  } else if (method === "session/new") send({ id, result: { sessionId } });
  else if (method === "session/prompt") {
    takeTurn(params.prompt).then((result) => send({ id, result }));
  } else if (method === "session/cancel") cancel.abort();
  else if (!method) awaitedReplies.get(id)?.(result);
  else throw new Error(`The supervisor sent ${line}`);
}
note({ finished: true });
