// The checker's rules for messages and approvals.

import { canTake, isApproved, type Ledger, type Rule, type Said } from "./ledger.ts";

/** The changes that a message may go through. The last is a late receipt. */
const HISTORIES = ["queued,delivered", "queued,undelivered", "queued,undelivered,delivered"];

export const TALK_RULES = {
  "message repeated": (run) => {
    const again = repeated(taken(run)) ?? repeated(run.listed.map(({ content }) => content));
    return again !== undefined && `${again} was taken or stored more than once`;
  },
  "message reordered": (run) => {
    const due = accepted(run).filter((said) => canTake(run, said));
    const texts = [...new Set(taken(run))];
    const wrong = texts.findIndex((text, index) => text !== due[index]?.text);
    return wrong >= 0 && `it took ${texts[wrong]} when ${due[wrong]?.text} was next`;
  },
  "message lost": (run) =>
    firstMessage(run, (said, state) => {
      if (!state) return "is not listed";
      if (state === "queued") return run.record?.finishedAt && "is still queued";
      return state === "delivered" && !taken(run).includes(said.text) && "was never taken";
    }),
  "receipt lost": (run) =>
    firstMessage(run, (said, state) => {
      const receipt = run.taken.find(({ text }) => text === said.text);
      const isAcknowledged = receipt && receipt.offset < run.acknowledged;
      return isAcknowledged && state !== "delivered" && `was taken, but is ${state}`;
    }),
  "message events differ": (run) =>
    firstMessage(run, (said, state) => {
      const states = history(run, said);
      const isAllowed = state === "queued" ? states.length === 1 : HISTORIES.includes(`${states}`);
      return state && !(isAllowed && states.at(-1) === state) && `is ${state} after ${states}`;
    }),
  "message webhook differs": (run) =>
    firstMessage(run, (said) => {
      const isDue = history(run, said).includes("undelivered");
      const hasCome = run.reportedUndelivered.has(String(said.messageId));
      return isDue !== hasCome && `had ${hasCome ? "a wrong" : "no"} message.undelivered`;
    }),
  "message refused": (run) => {
    const wrong = run.said.find((said) => {
      if (said.refusal?.code === "not_supported") return canTake(run, said);
      if (said.refusal?.code === "ended") return !(run.record?.finishedAt <= said.refusal.at);
      return said.refusal;
    });
    return wrong !== undefined && JSON.stringify(wrong);
  },
  "approval repeated": (run) => {
    const again = repeated([...run.asked.values()]);
    return again !== undefined && `${again} became more than one call`;
  },
  "approval misjudged": (run) => {
    const wasInterrupted = accepted(run).some(({ interrupt }) => interrupt);
    const wrong = run.approvals.find(({ key, isPrompt, outcome }) => {
      const executions = run.executions.get(key) ?? 0;
      if (executions > Number(isApproved(key))) return true;
      if (outcome === "allowed") return !isApproved(key) || (!isPrompt && executions === 0);
      if (outcome === "denied") return isApproved(key) && !wasInterrupted;
      if (outcome === "interrupted") return !wasInterrupted;
      return outcome === "cut off" && !isApproved(key);
    });
    if (!wrong) return false;
    const executions = run.executions.get(wrong.key) ?? 0;
    return JSON.stringify({ ...wrong, isApproved: isApproved(wrong.key), executions });
  },
} satisfies Record<string, Rule>;

/** The states in a message's `runwarden.message` events. */
export function history({ stored }: Ledger, { messageId }: Said): string[] {
  const changes = stored.filter(({ chunk }) => chunk.name === "runwarden.message");
  return changes.flatMap(({ chunk: { value } }) =>
    value.messageId === messageId ? [value.state] : [],
  );
}

/** Describes the first accepted message with which `fault` finds something wrong. */
function firstMessage(run: Ledger, fault: (said: Said, state?: string) => unknown) {
  for (const said of accepted(run)) {
    const listed = run.listed.find(({ messageId }) => messageId === said.messageId);
    const found = fault(said, listed?.state);
    if (found) return `${said.text} ${found}`;
  }
  return false;
}

function accepted(run: Ledger): Said[] {
  return run.said.filter(({ messageId }) => messageId);
}

function taken(run: Ledger): string[] {
  return run.taken.map(({ text }) => text);
}

function repeated(texts: string[]): string | undefined {
  return texts.find((text, index) => texts.indexOf(text) !== index);
}
