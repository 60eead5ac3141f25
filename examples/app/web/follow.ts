// Reads one run straight from the coordinator, with that run's viewer token.
import { type Call, type RunEvent, type RunRecord, Runwarden } from "runwarden";
import { backend } from "./backend.ts";

export interface Bubble {
  kind: "user" | "assistant" | "tool";
  text: string;
  /** A tool's result, or the state of a user's message. */
  detail?: string;
}

export interface View {
  bubbles: Map<string, Bubble>;
  approvals: Call[];
  ended?: RunRecord;
  diffUrl?: string;
}

/** Replays the run from its start and then follows it, so a reload needs no saved state. */
export async function follow(runId: string, show: (view: View) => void, signal: AbortSignal) {
  const viewer = await backend<{ url: string; key: string }>(`/${runId}/viewer`);
  const run = new Runwarden(viewer).run(runId);
  const view: View = { bubbles: new Map(), approvals: [] };

  for (const { messageId, state, content } of (await run.messages({ signal })).messages) {
    if (state === "opening") view.bubbles.set(messageId, { kind: "user", text: String(content) });
  }
  show({ ...view });

  for await (const { event } of run.agUi({ signal })) {
    addToChat(view.bubbles, event);
    if (event.name === "runwarden.call") {
      view.approvals = (await run.calls({ state: "approval", signal })).calls;
    }
    show({ ...view });
  }

  // The diff is uploaded after the run has ended.
  for (;;) {
    view.ended = await run.record({ signal });
    show({ ...view, approvals: [] });
    if (!view.ended.collecting) break;
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
  const { artifacts } = await run.artifacts({ signal });
  if (artifacts.some(({ name, size }) => name === "changes.patch" && size > 0)) {
    const diffUrl = new URL(`/runs/${runId}/artifacts/changes.patch`, viewer.url);
    show({ ...view, approvals: [], diffUrl: `${diffUrl}?token=${viewer.key}` });
  }
}

function addToChat(bubbles: View["bubbles"], event: RunEvent): void {
  const id = String(event.toolCallId ?? event.messageId);
  const bubble = bubbles.get(id);
  switch (event.type) {
    case "TEXT_MESSAGE_START":
      bubbles.set(id, { kind: event.role === "user" ? "user" : "assistant", text: "" });
      break;
    case "TOOL_CALL_START":
      bubbles.set(id, { kind: "tool", text: `${event.toolCallName} ` });
      break;
    case "TEXT_MESSAGE_CONTENT":
    case "TOOL_CALL_ARGS":
      if (bubble) bubble.text += event.delta;
      break;
    case "TOOL_CALL_RESULT":
      if (bubble) bubble.detail = String(event.content);
      break;
    case "CUSTOM": {
      if (event.name !== "runwarden.message") break;
      // Only a message's first event has its content. The later ones change its state.
      const { messageId, content, state } = event.value as Record<string, string>;
      const text = content ?? bubbles.get(String(messageId))?.text ?? "";
      bubbles.set(String(messageId), { kind: "user", text, detail: state });
    }
  }
}
