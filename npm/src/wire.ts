// The API's types. Those written out here have no named schema in the OpenAPI document.
import type * as Api from "../../openapi/runwarden.d.ts";

export type * from "../../openapi/runwarden.d.ts";

/** A run's record. Importing it as `Record` would hide TypeScript's own type of that name. */
export type RunRecord = Api.Record;

export type JsonObject = { [key: string]: unknown };

/** An event of a run's log, which is normally AG-UI. */
export type RunEvent = Api.Entry["chunk"];

/** AG-UI's `RunAgentInput`. */
export interface AgUiInput {
  threadId: string;
  runId: string;
  messages?: unknown[];
  tools?: { name: string; description?: string; parameters?: unknown }[];
  state?: unknown;
  context?: unknown[];
  forwardedProps?: unknown;
  parentRunId?: string;
  resume?: unknown;
}

/** What a runner is sent. It also has the keys of `RUNNER_PARAMS`. */
export interface Launch extends AgUiInput, JsonObject {
  messages: unknown[];
  metadata: JsonObject;
  agentUrl: string;
  agentToken: string;
  bridgeUrl: string;
  bridgeToken: string;
}

/** One call of an HTTP tool. */
export interface ToolCall {
  runId: Api.RunId;
  threadId: string;
  /** The same each time an `idempotent` call is sent. */
  callId: string;
  name: string;
  /** They come from the agent, and have not been checked against the tool's schema. */
  args: JsonObject;
  metadata: JsonObject;
}

type MessageChange = Pick<Api.Message, "messageId" | "state" | "from" | "interrupt">;

interface Webhook<Type, Data = unknown> {
  type: Type;
  /** In ISO 8601. */
  timestamp: string;
  data: { run: RunRecord } & Data;
}

/** A later coordinator may add types, so ignore those that you do not know. */
export type WebhookEvent =
  | Webhook<"run.warning", { warning: Api.Warning }>
  | Webhook<"run.nudged", { message: MessageChange & { content: unknown } }>
  | Webhook<"call.waiting", { call: Api.Call }>
  | Webhook<"message.undelivered", { message: MessageChange }>
  | Webhook<"run.ended">
  | Webhook<"run.late_output">
  | Webhook<"run.settled", { threadIdle: boolean }>;
