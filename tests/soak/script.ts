// What an agent does, whether it is simulated or a real process under `runwarden run`.

import type { Json } from "../e2e/support/index.ts";
import type { Approval, Call, Kind, Ledger } from "./ledger.ts";
import type { Random } from "./random.ts";

/** The usual limits, in milliseconds. */
export const LIMITS = { heartbeat: 6000, stall: 8000, warning: 15_000, grace: 180_000 };

export function limitsOf({ kind, files }: Ledger): Record<string, number> {
  if (kind === "wedged") return { ...LIMITS, tool: 10_000 };
  // The stop window must be able to pass while the agent is still handing in its files.
  if (kind === "cancelled") return { ...LIMITS, grace: 1000 };
  // With a short `stall`, either clock may fail the run, and only `heartbeat` leads to a retry.
  if (kind === "killed" && files) return { ...LIMITS, stall: 600_000 };
  return LIMITS;
}

export const TOOLS = [
  { name: "charge" },
  { name: "lookup", idempotent: true },
  { name: "deploy", approval: true },
];

export interface World {
  emit(event: Json): void;
  call(call: Call): Promise<void>;
  /** Waits for a person to approve or deny something. */
  ask(approval: Approval): Promise<void>;
  /** Waits for the messages that have been sent so far. */
  catchUp(): Promise<void>;
  sleep(milliseconds: number): Promise<unknown>;
  /** Does nothing more until the soak wakes it. */
  doze(): Promise<void>;
  /** Does nothing more until the coordinator says to stop. */
  wedge(): Promise<void>;
  /** Waits until the app has cancelled the run. */
  awaitCancel(): Promise<void>;
}

/** Plays an agent of one kind. A `killed` agent's script just ends, and the caller then kills it. */
export async function act(kind: Kind, name: string, random: Random, world: World): Promise<void> {
  let events = 0;
  let calls = 0;
  // Without a timestamp of its own, a tool event would get one from the supervisor, and so change.
  const emit = (event: Json) => world.emit({ timestamp: Date.now(), ...event, soak: events++ });
  const say = (text: string) => emit({ type: "CUSTOM", name: "note", value: text });
  const call = () => {
    const tool = random.percent(70) ? "charge" : "lookup";
    return world.call({ key: `${name} ${calls++}`, tool, madeAt: Date.now() });
  };
  const openTool = () => {
    emit({ type: "TOOL_CALL_START", toolCallId: "c1", toolCallName: "Bash" });
    emit({ type: "TOOL_CALL_END", toolCallId: "c1" });
  };
  const work = async () => {
    for (let steps = random.between(3, 8); steps > 0; steps--) {
      if (random.percent(3)) say("long ".repeat(40_000));
      for (let count = random.between(1, 20); count > 0; count--) {
        say('é"\n😀'.repeat(random.between(0, 10)));
      }
      if (random.percent(35)) await call();
      await world.sleep(random.between(0, 1500));
    }
  };

  if (kind === "dozing") {
    say("my last words before the warning");
    await world.doze();
    await work();
    world.emit({ type: "RUN_FINISHED" });
    return;
  }
  if (kind === "brief") {
    say("there is little to do");
    world.emit({ type: "RUN_FINISHED" });
    return;
  }
  await work();
  if (kind === "cancelled") await world.awaitCancel();
  if (kind === "failing" || kind === "interrupted" || kind === "cancelled") {
    const code = kind === "failing" ? "agent_error" : "interrupted";
    world.emit({ type: "RUN_ERROR", code, message: "It cannot go on." });
    return;
  }
  if (kind === "healthy") {
    if (random.percent(60)) await world.ask({ key: `${name} ask`, isPrompt: random.percent(50) });
    openTool();
    await world.sleep(LIMITS.stall + LIMITS.warning + random.between(3000, 12_000));
    await world.catchUp();
    emit({ type: "TOOL_CALL_RESULT", toolCallId: "c1", messageId: "m1", content: "ok" });
    await work();
    world.emit({ type: "RUN_FINISHED" });
    return;
  }
  if (random.percent(50)) openTool();
  if (kind === "wedged") {
    await world.wedge();
    await call();
    say("my last message");
  }
}
