import { type Fields, fields, plain } from "../../api/json.ts";
import { isSubagentStep } from "../history.ts";
import { contentText } from "./content.ts";
import type { BridgeCall, Note, Subagent, Tool } from "./items.ts";
import { outline } from "./outline.ts";
import type { Tree } from "./tree.ts";

/** A subagent that would be nested deeper stands beside its parent, so that its rows keep room. */
const DEEPEST = 5;

/** Pairs the start of each tool call, step, subagent and bridge call with its end. */
export class Work {
  readonly #tree: Tree;
  /** The calls that have no result yet, oldest first. An agent may give several the same id. */
  readonly #waiting = new Map<string, Tool[]>();
  /** The latest call with each id. A subagent can start after its call has returned. */
  readonly #tools = new Map<string, Tool>();
  readonly #steps = new Map<string, Note>();
  readonly #subagents = new Map<string, Subagent>();
  readonly #calls = new Map<string, BridgeCall>();
  #lastToolId = "";

  constructor(tree: Tree) {
    this.#tree = tree;
  }

  /** The subagent whose event this is. One that was never announced gets a group all the same. */
  speaker({ subagentRunId }: Fields): Subagent | undefined {
    const id = plain(subagentRunId);
    if (!id) return undefined;
    if (!this.#subagents.has(id)) this.#addSubagent({ subagentRunId }).lacksStart = true;
    return this.#subagents.get(id);
  }

  startTool(event: Fields): void {
    const latest = this.#waiting.get(plain(event.toolCallId))?.at(-1);
    const isRepeat =
      latest &&
      !latest.args &&
      !latest.hasAllArgs &&
      latest.title === event.toolCallName &&
      latest.parent === this.speaker(event);
    if (!isRepeat) this.#addTool(plain(event.toolCallId), event);
  }

  #addTool(id: string, event: Fields): Tool {
    const title = plain(event.toolCallName) || "Tool call";
    const tool = this.#tree.add(
      { kind: "tool", title, args: "", children: [] },
      this.speaker(event),
    );
    const waiting = this.#waiting.get(id) ?? [];
    waiting.push(tool);
    this.#waiting.set(id, waiting);
    this.#tools.set(id, tool);
    this.#lastToolId = id;
    return tool;
  }

  addArguments(event: Fields): void {
    const id = plain(event.toolCallId) || this.#lastToolId;
    const speaker = this.speaker(event);
    const waiting = this.#waiting.get(id);
    const own = waiting?.findLast((tool) => tool.parent === speaker);
    const tool = own ?? waiting?.at(-1) ?? this.#addTool(id, event);
    this.#tree.change(tool, { args: tool.args + plain(event.delta) });
  }

  endArguments(event: Fields): void {
    const tool = this.#tools.get(plain(event.toolCallId));
    if (tool) tool.hasAllArgs = true;
  }

  endTool(event: Fields): void {
    const id = plain(event.toolCallId);
    if (!this.#waiting.has(id)) this.#addTool(id, event).lacksStart = true;
    const waiting = this.#waiting.get(id) ?? [];
    const speaker = this.speaker(event);
    const own = waiting.findIndex((tool) => tool.parent === speaker);
    const [tool] = waiting.splice(Math.max(own, 0), 1) as [Tool];
    if (waiting.length === 0) this.#waiting.delete(id);
    const { isError, exitCode } = fields(event.metadata);
    const result = {
      text: contentText(event.content),
      hasFailed: isError === true,
      exitCode: plain(exitCode),
      isLate: this.#tree.hasEnded,
    };
    this.#tree.change(tool, { result, end: this.#tree.now.at });
  }

  startStep(event: Fields): void {
    const title = plain(event.stepName);
    if (isSubagentStep(event) || this.#steps.has(stepKey(event))) return;
    const step = this.#tree.add({ kind: "step", title, text: "" }, this.speaker(event));
    this.#steps.set(stepKey(event), step);
  }

  endStep(event: Fields): void {
    const step = this.#steps.get(stepKey(event));
    if (step) step.end = this.#tree.now.at;
    this.#steps.delete(stepKey(event));
  }

  startSubagent(event: Fields): void {
    const known = this.#subagents.get(plain(event.subagentRunId));
    if (!known || known.end !== undefined) this.#addSubagent(event);
    else this.#tree.change(known, { ...describeSubagent(event), lacksStart: false });
  }

  #addSubagent(event: Fields): Subagent {
    const callId = plain(event.parentToolCallId);
    const parentId = plain(event.parentSubagentRunId);
    let parent: Tool | Subagent | undefined = callId ? this.#tools.get(callId) : undefined;
    if (parentId) parent ??= this.#subagents.get(parentId);
    while (parent && parent.depth >= DEEPEST) parent = parent.parent as typeof parent;
    const fresh = { ...describeSubagent(event), children: [], isOpen: true };
    const subagent = this.#tree.add({ kind: "subagent", ...fresh }, parent);
    this.#subagents.set(plain(event.subagentRunId), subagent);
    return subagent;
  }

  endSubagent(event: Fields): void {
    const subagent = this.speaker(event) ?? this.#addSubagent(event);
    const failure = [plain(event.code), plain(event.message)].filter(Boolean).join(": ");
    this.#tree.change(subagent, {
      end: this.#tree.now.at,
      result: outline(event.result),
      failure: event.type === "SUBAGENT_ERROR" ? failure : undefined,
    });
  }

  changeCall({ callId, name, state, origin, error }: Fields): void {
    const id = plain(callId);
    const isAgents = origin === "agent";
    const call =
      this.#calls.get(id) ??
      this.#tree.add({ kind: "call", title: plain(name), states: [], isAgents, error: "" });
    this.#calls.set(id, call);
    if (call.states.at(-1) !== state) call.states.push(plain(state));
    const end = state === "done" || state === "failed" ? this.#tree.now.at : undefined;
    this.#tree.change(call, { error: plain(error), end });
  }
}

function stepKey({ subagentRunId, stepName }: Fields): string {
  return JSON.stringify([plain(subagentRunId), plain(stepName)]);
}

function describeSubagent({ name, description }: Fields): { title: string; description: string } {
  return { title: plain(name) || "Unnamed", description: plain(description) };
}
