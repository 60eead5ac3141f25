// A plugin for OpenCode, which the supervisor loads into `opencode acp`. That leaves out things that
// `opencode run` reports, so the plugin writes them to the same stdout; `acp/opencode.rs` reads them.
// It also passes on a subagent's requests for permission, which `opencode acp` never answers.

import { createInterface } from "node:readline";

type Client = {
  postSessionIdPermissionsPermissionId(request: object): Promise<unknown>;
};
type Config = { model?: string; agent?: Record<string, { model?: string }> };
type Message = { id: string; role: string; parentID?: string; modelID?: string };
type Permission = { id: string; sessionID: string; permission: string; patterns: string[] };
type Event = { properties: { sessionID: string } } & (
  | { type: "message.updated"; properties: { info: Message } }
  | {
      type: "message.part.updated";
      properties: { part: { type: string; reason?: string; tokens?: object; cost?: number } };
    }
  | { type: "session.status"; properties: { status: { type: string; message?: string } } }
  | { type: "session.error"; properties: { error?: { name: string; data: { message?: string } } } }
  | { type: "permission.asked"; properties: Permission & { metadata: object } }
);

const ID_PREFIX = "runwarden-";
const OPTIONS = [
  { optionId: "once", kind: "allow_once", name: "Allow" },
  { optionId: "reject", kind: "reject_once", name: "Reject" },
];

const send = (message: object) =>
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const report = (name: string, params: object) => send({ method: `_runwarden/${name}`, params });

export async function Runwarden({ client }: { client: Client }) {
  // The agent's commands inherit the settings, and one of them may be `opencode run`.
  if (!process.argv.includes("acp")) return {};

  /** The session that the supervisor talks to. It gets a message before any subagent exists. */
  let mainSession: string | undefined;
  /** The supervisor's prompts that have not been stored yet. OpenCode also writes user messages. */
  const unstored = new Set<string>();
  let latestReply = "";
  /** The model of each session's latest reply. */
  const models = new Map<string, string>();
  const asked = new Map<string, Permission>();
  let isReadingStdin = false;

  function handleLine(line: string) {
    // The other lines are for OpenCode.
    if (!line.startsWith(`{"id":"${ID_PREFIX}`)) return;
    const { id, result } = JSON.parse(line);
    const request = asked.get(id);
    if (!request) return;
    asked.delete(id);
    void client.postSessionIdPermissionsPermissionId({
      path: { id: request.sessionID, permissionID: request.id },
      body: { response: result?.outcome.optionId ?? "reject" },
    });
  }

  function handleMessage({ id, role, parentID }: Message) {
    if (unstored.delete(id)) report("stored", { id });
    if (role === "assistant" && id > latestReply) {
      latestReply = id;
      report("read", { id: parentID });
    }
  }

  function ask(request: Permission & { metadata: object }) {
    // Plugins load before OpenCode reads its stdin, so a reader made then would take its first lines.
    if (!isReadingStdin) createInterface({ input: process.stdin }).on("line", handleLine);
    isReadingStdin = true;
    const id = ID_PREFIX + request.id;
    asked.set(id, request);
    const rawInput = { ...request.metadata, patterns: request.patterns };
    const toolCall = { toolCallId: id, title: request.permission, rawInput };
    const params = { sessionId: mainSession, toolCall, options: OPTIONS };
    send({ id, method: "session/request_permission", params });
  }

  return {
    async config({ model, agent = {} }: Config) {
      const agents = Object.entries(agent).map(([name, settings]) => [name, settings.model]);
      report("models", { model, agents: Object.fromEntries(agents) });
    },

    async "chat.message"({ sessionID }: { sessionID: string }, { message }: { message: Message }) {
      // These were only for OpenCode's start, so the agent's commands must not inherit them.
      for (const name of process.env.RUNWARDEN_OPENCODE_UNSET?.split(" ") ?? []) {
        delete process.env[name];
      }
      mainSession ??= sessionID;
      if (sessionID === mainSession) unstored.add(message.id);
    },

    async event({ event: { type, properties } }: { event: Event }) {
      const isMain = properties.sessionID === mainSession;
      if (type === "message.updated") {
        const { info, sessionID } = properties;
        if (info.modelID) models.set(sessionID, info.modelID);
        if (isMain) handleMessage(info);
      } else if (type === "message.part.updated" && properties.part.type === "step-finish") {
        const { tokens, cost, reason } = properties.part;
        const model = models.get(properties.sessionID);
        report("step", { tokens, cost, model, reason: isMain ? reason : undefined });
      } else if (type === "session.status" && properties.status.type === "retry") {
        report("retry", { message: properties.status.message });
      } else if (type === "session.error" && properties.error?.name === "ContextOverflowError") {
        report("overflow", { message: properties.error.data.message });
      } else if (type === "permission.asked" && !isMain) {
        ask(properties);
      }
    },
  };
}
