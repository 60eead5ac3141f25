// Generated from the OpenAPI document by openapi/types.ts. Do not edit.

/** An event's position in its run's log, counted from 0 without gaps. */
export type Seq = number;
/**
 * Where a run is in its life.
 *
 * - `queued`: Waiting for its thread. No clock runs.
 * - `starting`: Out of the queue, with no contact yet.
 * - `active`: The agent has made contact.
 * - `stopping`: Cancelled, and waiting for the agent to go.
 * - `ended`: It has its outcome.
 */
export type Phase = "queued" | "starting" | "active" | "stopping" | "ended";
/**
 * A run's outcome so far. It never changes once it has left `running`.
 *
 * - `running`: It has not ended.
 * - `completed`: The agent succeeded.
 * - `failed`: The agent or the coordinator failed it.
 * - `aborted`: It was cancelled.
 */
export type Status = "running" | "completed" | "failed" | "aborted";
/** Milliseconds since the Unix epoch. */
export type Timestamp = number;
/** A signal, by name or by number. */
export type Signal = string | number;
/**
 * Whether the agent is there.
 *
 * - `unknown`: It has made no contact.
 * - `alive`: It has made contact, and has not been missed.
 * - `lost`: Its heartbeats stopped.
 * - `exited`: It reported its exit.
 */
export type AgentState = "unknown" | "alive" | "lost" | "exited";
/**
 * What kind of answer an agent's call needs.
 *
 * - `permission`: A call in the state `approval`, answered with `{approve}`.
 * - `question`: A `pending` call named `question`, answered with `{result}`.
 */
export type AgentCallKind = "permission" | "question";
/**
 * Who made a call, other than through the bridge.
 *
 * - `agent`: It is the agent's own permission prompt or question.
 */
export type CallOrigin = "agent";
/**
 * Where a call is in its life.
 *
 * - `approval`: Waiting for `{approve}`.
 * - `pending`: Waiting for the app's answer.
 * - `running`: Executing.
 * - `done`: It has a result.
 * - `failed`: It has an error.
 */
export type CallState = "approval" | "pending" | "running" | "done" | "failed";
/** Names a run. It is opaque and URL-safe. */
export type RunId = string;
/**
 * Whether the bridge is open.
 *
 * - `open`: The run is live.
 * - `lingering`: The run has ended and the agent may still be there, so tools still work.
 * - `closed`: Tool calls fail, saying why.
 */
export type BridgeState = "open" | "lingering" | "closed";
/**
 * What happens when an agent repeats the same tool calls over and over.
 *
 * - `warn`: Warns, and tells the agent.
 * - `stop`: Also fails the run, if it is still looping when the warning runs out.
 * - `ignore`: Does nothing.
 */
export type OnLoop = "warn" | "stop" | "ignore";
/**
 * What an expired `stall` or `tool` clock does.
 *
 * - `stop`: Fails the run and asks the agent to stop.
 * - `detach`: Fails the run and lets the agent finish.
 * - `warn`: Warns once per silence and never fails the run.
 */
export type OnStall = "stop" | "detach" | "warn";
/** A limit: a positive duration with a unit, such as "90s" or "1h 30m", or "none". */
export type Limit = string;
/**
 * How much a verdict should stand out.
 *
 * - `good`: It is working, or has succeeded.
 * - `calm`: Nothing is wrong so far.
 * - `ask`: It waits for a person or for the app.
 * - `warn`: It may be in trouble.
 * - `bad`: It has failed, or its agent is gone.
 * - `idle`: Nothing is expected of it.
 */
export type VerdictLevel = "good" | "calm" | "ask" | "warn" | "bad" | "idle";
/**
 * A clock that can fail a run.
 *
 * - `connect`: Leaving the queue until first contact.
 * - `stall`: No activity, with nothing open.
 * - `tool`: No activity, with a tool call or step open.
 * - `heartbeat`: No contact of any kind, once the agent has sent a heartbeat.
 * - `run`: Leaving the queue until the end.
 * - `custom`: A named rule: `loop`, `budget`, or one of the app's own watchdog.
 */
export type Clock = "connect" | "stall" | "tool" | "heartbeat" | "run" | "custom";
/**
 * What the watchdog can do. An app's own `fail_stalled_run` may decide otherwise on the last two.
 *
 * - `warning`: It warns the run.
 * - `interrupt`: It nudges the agent.
 * - `failure`: It fails the run.
 */
export type CountdownKind = "warning" | "interrupt" | "failure";
/**
 * The kinds of work that can be open.
 *
 * - `tool`: Open from `TOOL_CALL_START` until `TOOL_CALL_RESULT`.
 * - `step`: Open from `STEP_STARTED` until `STEP_FINISHED`. A subagent counts as a step too.
 */
export type WorkKind = "tool" | "step";
/**
 * What a new run does when its thread has a live run, or an earlier agent may still be using its
 * workspace.
 *
 * - `queue`: Waits its turn.
 * - `reject`: Is refused with 409.
 * - `interrupt`: Cancels the others, then starts.
 * - `parallel`: Starts beside them.
 */
export type IfBusy = "queue" | "reject" | "interrupt" | "parallel";
/**
 * Who answers a run's own tool.
 *
 * - `http`: The coordinator POSTs the call to `TOOLS_URL` or the `TOOLS` binding.
 * - `app`: The call waits for an answer through the calls route.
 */
export type Via = "http" | "app";
/**
 * One of the limits in a run's `timeouts`.
 *
 * - `connect`: Leaving the queue until first contact.
 * - `stall`: No activity, with nothing open.
 * - `tool`: No activity, with a tool call or step open. Never less than `stall`.
 * - `heartbeat`: No contact of any kind, once the agent has sent a heartbeat.
 * - `run`: Leaving the queue until the end.
 * - `hostTool`: One host tool executing.
 * - `answer`: One call waiting for approval or for the app's answer.
 * - `warning`: A warning until the failure.
 * - `grace`: What a stopped agent gets between SIGTERM and SIGKILL.
 * - `linger`: No contact after the end, until the bridge closes.
 * - `collect`: The end, until an agent that hands in files is no longer waited for.
 */
export type Timeout =
  | "connect"
  | "stall"
  | "tool"
  | "heartbeat"
  | "run"
  | "hostTool"
  | "answer"
  | "warning"
  | "grace"
  | "linger"
  | "collect";
/**
 * Who sent a message.
 *
 * - `app`: The holder of the API key.
 * - `watchdog`: The coordinator, to an agent that is stuck.
 */
export type Sender = "app" | "watchdog";
/**
 * Whether the agent has a message.
 *
 * - `opening`: The run was created with it.
 * - `queued`: It waits for the agent.
 * - `delivered`: The agent has taken it into its conversation.
 * - `undelivered`: The run ended first, or its agent cannot take it. A late receipt makes it `delivered`.
 */
export type MessageState = "opening" | "queued" | "delivered" | "undelivered";
/**
 * The kinds of file that an agent can hand in.
 *
 * - `artifact`: A result of the run.
 * - `checkpoint`: What the thread's next agent needs in order to go on in a new sandbox.
 */
export type UploadKind = "artifact" | "checkpoint";

/** The reply to an append, a heartbeat or an exit. */
export interface Ack {
  /**
   * Tells an agent that has declared `collect` that the run was cancelled by force, so that no
   * file will be taken.
   */
  forced?: boolean;
  /** The run's `heartbeat` limit, which a `PATCH` can change; `null` for none. */
  heartbeatMs: number | null;
  lastSeq: Seq;
  /** How many later messages the run has been sent, if the agent has declared that it takes them. */
  messages?: number;
  /** How many of the agent's events are stored: the next batch's `offset`. */
  offset: number;
  phase: Phase;
  status: Status;
  /** Set when the agent should stop. */
  stop: Stop | null;
  /** On a link that asked with `Runwarden-Pace`: the run has no tail, so deltas may wait a second. */
  unwatched?: boolean;
  /**
   * Rises whenever a call that the agent waits for without an open request may have an answer.
   * If it is absent, it is 0.
   */
  wakeups?: number;
}
/** Asks the agent to stop. */
export interface Stop {
  /** How long the agent gets between SIGTERM and SIGKILL. */
  graceMs: number;
  /** The cancel's reason or the error's code. */
  reason: string;
}
/** What is known of the agent's process. */
export interface Agent {
  /**
   * What it has declared that it can do, such as `message` and `interrupt`. It is absent until
   * an agent has claimed the run.
   */
  can?: string[];
  exit?: AgentExit;
  lastSeenAt?: Timestamp;
  processes?: Processes;
  state: AgentState;
}
/** How the agent exited. */
export interface AgentExit {
  at: Timestamp;
  /** Its exit code. */
  code?: number;
  error?: RunError;
  signal?: Signal;
}
/** Why a run did not complete. */
export interface RunError {
  /** The cause, for programs. */
  code: string;
  /** The cause, for people. */
  message: string;
}
/** Whether the commands that the agent has started are using the processor or doing I/O. */
export interface Processes {
  /** A command that spins in vain is busy too. */
  busy: boolean;
  since: Timestamp;
}
/** The body of `POST /_agent/:id/calls`: something that the agent asks a person. */
export interface AgentCall {
  /** The tool's arguments, or the question: an object. */
  args?: {
    [k: string]: unknown;
  } | null;
  /** The tool that a permission is for. A question has none. */
  name?: string | null;
  type: AgentCallKind;
}
/** The reply to `POST /_agent/:id/calls`. */
export interface AgentCallReply {
  call: Call;
  /** While the call waits, repeat the request once an ack's `wakeups` is more than this. */
  wakeups: number;
}
/** One call of a host tool, or one of the agent's own prompts. */
export interface Call {
  /** Its arguments: an object. */
  args: unknown;
  /** Names the call. No other call of any run has it. */
  callId: string;
  createdAt: Timestamp;
  deadline?: Timestamp;
  /** Why it failed. */
  error?: string;
  /** The tool. */
  name: string;
  origin?: CallOrigin;
  /** Its result, or its MCP content blocks. */
  result?: unknown;
  state: CallState;
  /** MCP's `structuredContent`, if the answer had it. */
  structuredContent?: unknown;
}
/** The body of `POST /runs/:id/calls/:callId`: one of `approve`, `result`, `content` and `error`. */
export interface Answer {
  /** MCP's `_meta`, so that a server's result can be sent as it is. It is ignored. */
  _meta?: {
    [k: string]: unknown;
  } | null;
  /** Approves or denies a call that waits for approval. */
  approve?: boolean | null;
  /** The result, as an array of MCP content blocks. */
  content?: unknown[] | null;
  /** Fails the call: text, or an object with a `message`. */
  error?: unknown;
  /** Makes the `content` or `result` the call's error, as in MCP. */
  isError?: boolean | null;
  /** With `approve: false`: what the agent is told. */
  reason?: string | null;
  /** The result: any JSON. */
  result?: unknown;
  /** MCP's `structuredContent`, alone or with `content`. */
  structuredContent?: unknown;
}
/** A file that a run has handed in. */
export interface Artifact {
  /** Its media type. */
  contentType: string;
  /** A relative path. */
  name: string;
  /** Its SHA-256 in lower-case hex, as the agent gave it. */
  sha256: string;
  /** Its length in bytes. */
  size: number;
}
/** The reply to `GET /runs/:id/artifacts`. */
export interface Artifacts {
  /** In order of name. */
  artifacts: Artifact[];
}
/** The reply to `GET /_agent/:id`. */
export interface Assignment {
  /** Whether the coordinator can store artifacts and checkpoints. The first release leaves it out. */
  files?: boolean;
  /** The `messages` that the run was created with. */
  messages: unknown;
  retry?: Retry;
  run: Record;
  /** The names of the run's secrets, if it has any. */
  secrets?: string[];
  /** The names of the run's host tools, if it has any. */
  tools?: string[];
}
/** What the agent of a retry needs in order to go on where the lost one stopped. */
export interface Retry {
  /**
   * How many of the `messages`, at their end, were sent to the earlier runs while they were live.
   * Each has its `messageId` as its `id`.
   */
  carried: number;
  firstRunId: RunId;
}
/** Everything that the coordinator knows about a run, apart from its log and calls. */
export interface Record {
  agent: Agent;
  bridge: Bridge;
  budget?: Budget;
  /** The run has ended, and its agent is handing in its files. */
  collecting?: boolean;
  /** What they cost: by the app's `PRICES` if those cover every model, else as the agent says. */
  costUsd?: number;
  error?: RunError;
  finishedAt?: Timestamp;
  lastSeq: Seq;
  /** How many events the agent sent after the end. */
  lateEvents: number;
  launch?: LaunchTrouble;
  /** The app's own data. */
  metadata: unknown;
  /** How often a stuck agent is interrupted before its run fails. */
  nudges: number;
  /** How often it has been. */
  nudgesUsed: number;
  onLoop: OnLoop;
  onStall: OnStall;
  /** Whose run it is. */
  owner?: string;
  phase: Phase;
  repetition?: Repetition;
  /** The terminal event's `result`, if it is 64 KiB or less. */
  result?: unknown;
  retriedAs?: RunId;
  /** How many more times the run is started again if its sandbox is lost. */
  retries: number;
  retryOf?: RunId;
  runId: RunId;
  startedAt: Timestamp;
  status: Status;
  /** The conversation or workspace that it belongs to. */
  threadId: string;
  timeouts: Timeouts;
  /** As given, or else the start of the last opening user message. */
  title?: string;
  updatedAt: Timestamp;
  /** The tokens used so far, as the agent last reported them, if that is 64 KiB or less. */
  usage?: unknown;
  verdict?: RunVerdict;
  /** How many calls wait for approval or for the app's answer. */
  waitingCalls: number;
  watchdog: Watch;
}
/** Whether host tools work. */
export interface Bridge {
  closesAt?: Timestamp;
  state: BridgeState;
}
/** The budget that is in effect. An absent key has no limit. */
export interface Budget {
  /** The sum of `totalTokens` at which the run fails. */
  tokens?: number;
  /** The `costUsd` at which the run fails. */
  usd?: number;
}
/** A launch that the runner has not taken yet. */
export interface LaunchTrouble {
  /** How many times the launch has been sent. */
  attempts: number;
  /** What was wrong with the last attempt that failed. */
  error: string;
}
/** A cycle of tool calls that keeps coming back with the same arguments and results. */
export interface Repetition {
  /** How many times in a row the cycle has been completed. */
  times: number;
  /** The names of the cycle's one to four tools, in order. */
  tools: string[];
}
/** The effective value of every limit. */
export interface Timeouts {
  answer: Limit;
  collect: Limit;
  connect: Limit;
  grace: Limit;
  heartbeat: Limit;
  hostTool: Limit;
  linger: Limit;
  run: Limit;
  stall: Limit;
  tool: Limit;
  warning: Limit;
}
/** Whether a run is working, quiet, hung or dead, and what the watchdog will do about it. */
export interface RunVerdict {
  at: Timestamp;
  /** The same for people, such as "Looks hung". */
  label: string;
  level: VerdictLevel;
  next?: Countdown;
  /** A word for programs, such as `quiet` or `hung`. A later release may add more. */
  state: string;
  /**
   * The evidence, as in "Bash open for 12m; last heartbeat 4s ago; warning in 48m". The wording
   * may change, and it holds names that the agent chose.
   */
  text: string;
}
/** The watchdog's next act. */
export interface Countdown {
  at: Timestamp;
  clock: Clock;
  kind: CountdownKind;
}
/** What the watchdog is waiting for. */
export interface Watch {
  /** The warned clock, else the one due first; `null` while none runs. */
  clock: Clock | null;
  /** Every clock that is running, the one due first at the front. */
  clocks: RunningClock[];
  /** When that clock runs out or, once warned, when the run will fail; `null` for never. */
  deadline: Timestamp | null;
  /** The tool calls and steps that are open, oldest first. */
  open: OpenWork[];
  /** The warnings of named rules, such as `loop`, that will end in a failure. */
  rules?: Warning[];
  /** Whether a warning stands. */
  warned: boolean;
}
/** A clock that is running. */
export interface RunningClock {
  clock: Clock;
  deadline: Timestamp;
  since: Timestamp;
}
/** A tool call or step that has started and not finished. */
export interface OpenWork {
  /** The `toolCallId` or `stepName`, or a subagent's `subagentRunId`. */
  id: string;
  kind: WorkKind;
  /** The `toolCallName` or `stepName`, or a subagent's `name`. */
  name: string;
  since: Timestamp;
  /** The subagent that is doing it, or that it stands for. */
  subagentRunId?: string;
}
/** The value of a `runwarden.warning` event. */
export interface Warning {
  clock: Clock;
  /** The code that the run would fail with. */
  code: string;
  /** When the run will fail if the cause still holds; `null` if time alone will not fail it. */
  deadline: Timestamp | null;
  /** The cause, for people. */
  message: string;
}
/** A budget to set in a request. An absent key is left alone, and `null` inherits the app's value. */
export interface BudgetChanges {
  /** A number of tokens, text such as `"500k"`, or `"none"`. */
  tokens?: number | string | null;
  /** A number of US dollars, text such as `"$5"`, or `"none"`. */
  usd?: number | string | null;
}
/** The reply to `GET /runs/:id/calls`. */
export interface CallPage {
  /** Oldest first. */
  calls: Call[];
  /** Gives the next page; `null` on the last. */
  cursor: string | null;
}
/** The tool and the arguments of a [`ThreadToolCall`]. */
export interface CalledFunction {
  /** JSON text, unless the arguments were cut or never finished. */
  arguments: string;
  /** The tool's name. */
  name: string;
}
/** The body of `POST /runs/:id/cancel`. */
export interface Cancel {
  /** Ends the run, closes the bridge and shuts the log at once. */
  force?: boolean | null;
  /** Shown to the agent and kept in the record's `error`. */
  reason?: string | null;
}
/** A saved state of a thread's workspace. */
export interface Checkpoint {
  at: Timestamp;
  /** Names it. */
  checkpointId: string;
  runId: RunId;
  /** Its SHA-256 in lower-case hex, as the agent gave it. */
  sha256: string;
  /** Its length in bytes. */
  size: number;
}
/** The reply to `GET /_agent/:id/checkpoints`. */
export interface Checkpoints {
  /** The thread's newest, and then the one before it. */
  checkpoints: Checkpoint[];
}
/** The body of `POST /runs`. */
export interface CreateRun {
  /** What the run may spend. */
  budget?: BudgetChanges | null;
  /** What to do if the thread is busy. */
  ifBusy?: IfBusy | null;
  /** `false` keeps the run from the runner, for an agent that you start yourself. */
  launch?: boolean | null;
  /** An array of messages for the agent. */
  messages?: unknown[] | null;
  /** An object of the app's own, passed to the runner, tools and webhooks. */
  metadata?: {
    [k: string]: unknown;
  } | null;
  /** How often a stuck agent is interrupted before its run fails. */
  nudges?: number | null;
  /** What a loop does. */
  onLoop?: OnLoop | null;
  /** What an expired `stall` or `tool` clock does. */
  onStall?: OnStall | null;
  /** Whose run it is, such as a customer's id. `GET /runs?owner=` lists by it. */
  owner?: string | null;
  /** How often the run is started again if its sandbox is lost. */
  retries?: number | null;
  /** Environment variables that only the agent can read. */
  secrets?: SecretValues | null;
  /** Lets the run's viewers read the user's and the assistant's opening messages. */
  shareMessages?: boolean | null;
  /** The conversation or workspace. By default, a new one. */
  threadId?: string | null;
  /** Limits that replace the app's. */
  timeouts?: TimeoutChanges | null;
  /** What lists call the run. By default, the start of the last opening user message. */
  title?: string | null;
  /** Host tools of this run, beside the app's Rust ones. */
  tools?: Tool[] | null;
}
/** The values of environment variables, by name. `Debug` shows only the names. */
export interface SecretValues {
  [k: string]: string;
}
/** Limits to set. `null` inherits the app's value. `warning`, `grace`, `linger` and `collect` cannot be "none". */
export interface TimeoutChanges {
  answer?: Limit | null;
  collect?: Limit | null;
  connect?: Limit | null;
  grace?: Limit | null;
  heartbeat?: Limit | null;
  hostTool?: Limit | null;
  linger?: Limit | null;
  run?: Limit | null;
  stall?: Limit | null;
  tool?: Limit | null;
  warning?: Limit | null;
}
/** A tool that the bridge offers to the agent. */
export interface Tool {
  /** MCP's `_meta`. It is passed on to the agent. */
  _meta?: {
    [k: string]: unknown;
  } | null;
  /** MCP's hints about it, such as `readOnlyHint`. They are passed on to the agent. */
  annotations?: {
    [k: string]: unknown;
  } | null;
  /** Whether each call first waits for approval. */
  approval?: boolean | null;
  /** What the model is told about it. */
  description?: string | null;
  /** MCP's `execution`. It is accepted and not passed on, since the bridge has no tasks. */
  execution?: {
    [k: string]: unknown;
  } | null;
  /** MCP's icons for it. They are passed on to the agent. */
  icons?: unknown[] | null;
  /** Whether a call that a restart cut off may be executed again. */
  idempotent?: boolean | null;
  /** The JSON Schema of its arguments, of type `object`. The bridge does not enforce it. */
  inputSchema?: {
    [k: string]: unknown;
  } | null;
  /** 1 to 128 letters, digits, `_`, `-` or `.`. */
  name: string;
  /** The JSON Schema of its structured result. The bridge does not enforce it. */
  outputSchema?: {
    [k: string]: unknown;
  } | null;
  /** Replaces `hostTool` while a call is running, and `answer` while it is pending. */
  timeout?: Limit | null;
  /** Its name for people. */
  title?: string | null;
  /** Who answers it. A Rust host tool ignores this. */
  via?: Via | null;
}
/** The reply to `POST /runs`. */
export interface Created {
  /** Opens `agentUrl`. */
  agentToken: string;
  /** The base of the agent's routes: `…/_agent/:id`. */
  agentUrl: string;
  /** Opens `bridgeUrl` and `/tool-exec/:id`. */
  bridgeToken: string;
  /** The MCP endpoint: `…/_bridge/:id`. */
  bridgeUrl: string;
  runId: RunId;
  /** Its thread. */
  threadId: string;
  /** Reads the record, the log, the calls, the messages and the artifacts. */
  viewerToken: string;
}
/** One event of the log, in a page or a tail. */
export interface Entry {
  at: Timestamp;
  /** The event as it was sent: an object with a string `type`. */
  chunk: {
    type: string;
    [k: string]: unknown;
  };
  seq: Seq;
}
/** The body of every 4xx and 5xx reply, except MCP's own errors. */
export interface ErrorReply {
  /** The kind of error, in `snake_case`. */
  code: string;
  /** What was wrong, naming the field or line. */
  error: string;
  /** With `offset_gap`: the offset that the coordinator expects next. */
  offset?: number;
  retriedAs?: RunId;
}
/** The reply to `GET /runs/:id/events`. */
export interface EventPage {
  /** Oldest first. */
  events: Entry[];
  /** Whether more are already stored. */
  more: boolean;
}
/** The body of `POST /_agent/:id/exit`: the agent is gone. */
export interface Exit {
  /** Its exit code. */
  code?: number | null;
  /** Fails a run that has not ended, whatever the code. */
  error?: RunErrorInput | null;
  /** How many events the agent sent. The exit is refused while any are missing. */
  offset?: number | null;
  /** The signal that ended it. */
  signal?: Signal | null;
}
/** Why a run did not complete. */
export interface RunErrorInput {
  /** The cause, for programs. */
  code?: string;
  /** The cause, for people. */
  message: string;
}
/** More time for a live run. */
export interface Extension {
  by: Limit;
  /**
   * Raises only this limit. By default, every clock, named rule and waiting call gains `by` that would
   * otherwise cut the extension short.
   */
  limit?: Timeout | null;
}
/** The body of `POST /_agent/:id/uploads/:uploadId`. */
export interface FinishUpload {
  /** The SHA-256 of the whole file, in lower-case hex. */
  sha256: string;
}
/** The reply to `GET /_agent/:id/messages`. */
export interface Inbox {
  /** The queued messages, oldest first. */
  messages: InboxMessage[];
  /** The number of the last message that this page covers: the next request's `after`. */
  through: number;
}
/** A message as the agent gets it. */
export interface InboxMessage {
  /** Text, or an array of AG-UI content parts. */
  content: unknown;
  /** Whether to stop the current command or model request first. */
  interrupt: boolean;
  /** What its receipt names. */
  messageId: string;
  /** Its place among the run's later messages, from 1. */
  number: number;
}
/** A message that a run was created with, or was sent later. */
export interface Message {
  at: Timestamp;
  /** Text, or an array of content parts. It is `null` for an opening message that has none. */
  content: unknown;
  from: Sender;
  /** Whether it was sent with `interrupt`. */
  interrupt?: boolean;
  /** Names it. An opening message keeps its own `id`, if it has one. */
  messageId: string;
  /** `user` for every later message. */
  role: string;
  state: MessageState;
}
/** The reply to `GET /runs/:id/messages`. */
export interface MessagePage {
  /** Gives the next page; `null` on the last. */
  cursor: string | null;
  /** The opening messages, then the later ones, oldest first. */
  messages: Message[];
}
/** The reply to `POST /runs/:id/messages`. */
export interface MessageSent {
  /** Names the message. */
  messageId: string;
  state: MessageState;
}
/** The body of `POST /_agent/:id/uploads`. */
export interface NewUpload {
  /** An artifact's media type. */
  contentType?: string | null;
  /** An artifact's relative path, with `/` between its segments. */
  name?: string | null;
  /** For a checkpoint: the thread's newest one, if it has any. */
  parent?: string | null;
  /** Its length in bytes. */
  size: number;
  type: UploadKind;
}
/** The bridge's 202 to a caller that is to wait on the link. */
export interface Parked {
  /** Repeat the request once an ack's `wakeups` is more than this. */
  wakeups: number;
}
/** The body of `PATCH /runs/:id`. */
export interface PatchRun {
  /** A budget to merge into the run's. `null` returns to the app's. */
  budget?: BudgetChanges | null;
  /** Gives the run more time. Unlike the other keys, it adds more each time that it is sent. */
  extend?: Extension | null;
  /** A new `nudges`, which counts those already used. `null` returns to the app's value. */
  nudges?: number | null;
  /** A new `onLoop`. `null` returns to the app's value. */
  onLoop?: OnLoop | null;
  /** A new `onStall`. `null` returns to the app's value. */
  onStall?: OnStall | null;
  /** A new `retries`. `null` returns to the app's value. */
  retries?: number | null;
  /** Limits to merge into the run's. `null` returns all of them to the app's values. */
  timeouts?: TimeoutChanges | null;
}
/** The reply to `GET /runs`. */
export interface RunPage {
  /** Gives the next page; `null` on the last. */
  cursor: string | null;
  /** Newest first. */
  runs: Summary[];
}
/** A run as a list shows it. */
export interface Summary {
  /** What the run had cost when this summary was written. It is final once the agent has gone. */
  costUsd?: number;
  error?: RunError;
  finishedAt?: Timestamp;
  /** Whose run it is. */
  owner?: string;
  phase: Phase;
  runId: RunId;
  startedAt: Timestamp;
  status: Status;
  /** The conversation or workspace that it belongs to. */
  threadId: string;
  /** As given, or else the start of the last opening user message. */
  title?: string;
  updatedAt: Timestamp;
  /** How many calls wait for approval or for the app's answer. */
  waitingCalls: number;
  /** Whether a warning stands. */
  warned: boolean;
}
/** The reply to `GET /_agent/:id/secrets`. */
export interface Secrets {
  secrets: SecretValues;
}
/** The body of `POST /runs/:id/messages`. */
export interface SendMessage {
  /** Text, or an array of AG-UI content parts. */
  content: string | unknown[];
  /** Stops the agent's current command or model request first. */
  interrupt?: boolean | null;
}
/** The reply to `GET /config`: the app's effective settings. It holds no secret. */
export interface Settings {
  /** The browser origins that get CORS. */
  allowedOrigins: string[];
  /** `"key"`, or `"none"` where the app's routes are open. */
  auth: string;
  budget?: Budget;
  /** Whether the `FILES` bucket is bound, for artifacts and checkpoints. */
  files: boolean;
  /** The size of a run's log at most. */
  maxLogBytes: number;
  /** The `nudges` of a run that sets none. */
  nudges: number;
  onLoop: OnLoop;
  onStall: OnStall;
  /** The models that `PRICES` lists. */
  pricedModels?: string[];
  /** The base of the URLs that agents are given; `null` for the request's origin. */
  publicUrl: string | null;
  retention: Limit;
  /** The `retries` of a run that sets none. */
  retries: number;
  /** Where runs are launched: a URL's origin, `"binding"` or `null`. */
  runner: string | null;
  /** `"push"` or `"stream"`. */
  runnerMode: string;
  timeouts: Timeouts;
  /** Where HTTP tools are called: a URL's origin, `"binding"` or `null`. */
  tools: string | null;
  /** What is wrong with the deployment's variables, and what applies instead. */
  warnings: string[];
  /** Where webhooks go: a URL's origin, `"binding"` or `null`. */
  webhook: string | null;
}
/** The last frame of a tail. Its `type` is `"status"`. */
export interface StatusFrame {
  record: Record;
  type: "status";
}
/** An AG-UI message. */
export interface ThreadMessage {
  /** Text, or an array of AG-UI content parts. An assistant's is always text, and may be empty. */
  content: string | unknown[];
  /** Its id in the run's stream, or the one that the app gave it. */
  id: string;
  /** The call that a tool's message answers has failed. */
  isError?: boolean;
  /** Who speaks. */
  role: "user" | "assistant" | "tool";
  runId: RunId;
  /** The call that a tool's message answers. */
  toolCallId?: string;
  /** The tools that an assistant's message calls. */
  toolCalls?: ThreadToolCall[];
  /** It was sent to a live run, whose agent never took it. */
  undelivered?: boolean;
}
/** A tool call in an assistant's message. */
export interface ThreadToolCall {
  function: CalledFunction;
  /** Its `toolCallId`. */
  id: string;
  /** Always `function`. */
  type: "function";
}
/** The reply to `GET /threads/:id/messages`. */
export interface ThreadPage {
  /** The oldest run that has not ended, whose output is not listed. Go by the last page's. */
  activeRunId: RunId | null;
  /** Gives the next page; `null` on the last. */
  cursor: string | null;
  /** Oldest first. A page may be short, or empty, and still not be the last. */
  messages: ThreadMessage[];
}
/** The body of `POST /tool-exec/:id`. */
export interface ToolExec {
  /** Its arguments: an object. */
  args?: {
    [k: string]: unknown;
  };
  /** The tool. */
  name: string;
}
/** The reply to `POST /tool-exec/:id`. */
export interface ToolResult {
  /** The call's result, or its MCP content blocks. */
  result: unknown;
  /** MCP's `structuredContent`, if the answer had it. */
  structuredContent?: unknown;
}
/** How far an upload has come. */
export interface Upload {
  /** Whether the file is whole. */
  done: boolean;
  /** The length of every part but the last. */
  partBytes: number;
  /** The numbers of the parts that are stored, from 1. */
  parts: number[];
  /** Names it. A checkpoint keeps this as its id. */
  uploadId: string;
}
/** The reply to `GET /runs/:id/viewer-token`. */
export interface ViewerToken {
  /** Reads the record, the log, the calls, the messages and the artifacts. */
  viewerToken: string;
}
