// The words that say how an item went.

import type { BridgeCall, Item, Message, Tag } from "./items.ts";

const FAILED: Tag = { text: "Failed", tone: "bad" };

const RECEIPTS = new Map<string, Tag>([
  ["queued", { text: "Queued", tone: "idle" }],
  ["delivered", { text: "Delivered", tone: "good" }],
  ["undelivered", { text: "Not delivered", tone: "bad" }],
]);

export function hasFailed(item: Item): boolean {
  if (item.kind === "tool") return item.result?.hasFailed === true;
  if (item.kind === "subagent") return item.failure !== undefined;
  return item.kind === "call" && item.states.at(-1) === "failed";
}

export function tagsOf(item: Item): Tag[] {
  const tags: Tag[] = [];
  if ("state" in item) {
    if (item.isInterrupt) tags.push({ text: "Interrupt", tone: "warn" });
    if (item.state !== "opening") tags.push(receipt(item));
  }
  if (item.kind === "subagent") tags.push({ text: "Subagent", tone: "idle" });
  const result = item.kind === "tool" ? item.result : undefined;
  if (hasFailed(item)) {
    tags.push(
      result?.exitCode ? { ...FAILED, text: `Failed: exit code ${result.exitCode}` } : FAILED,
    );
  }
  if (result?.isLate && !item.isLate) tags.push({ text: "Late result", tone: "late" });
  return tags;
}

function receipt({ state, isDeliveredLate }: Message): Tag {
  if (isDeliveredLate) return { text: "Delivered after the run ended", tone: "late" };
  return RECEIPTS.get(state) ?? { text: state, tone: "idle" };
}

/** Such as "host tool: approved → running". A failure is left to the call's tag. */
export function callProgress({ states, isAgents }: BridgeCall): string {
  const kind = !isAgents ? "host tool" : states[0] === "approval" ? "permission" : "to a person";
  const words = states.map((state, index) => {
    const next = states[index + 1];
    const isPassed = next !== undefined && next !== "failed";
    if (state === "approval") {
      return isPassed ? "approved" : next ? "not approved" : "awaiting approval";
    }
    if (state === "pending") {
      return isPassed ? "answered" : next ? "asked" : "awaiting an answer";
    }
    const isImplied =
      state === "failed" || (state === "running" && next) || (state === "done" && isAgents);
    return isImplied ? "" : state;
  });
  const progress = words.filter(Boolean).join(" → ");
  return progress ? `${kind}: ${progress}` : kind;
}

/** Whether it is something that takes time, and its start is known. */
export function isTimed(item: Item): boolean {
  if (item.kind === "tool" || item.kind === "subagent") return !item.lacksStart;
  return item.kind === "step" || item.kind === "call";
}
