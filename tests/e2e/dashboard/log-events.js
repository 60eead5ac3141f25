// Events for the conversation's tests, as agents and the supervisor write them.

export const custom = (name, value) => ({ type: "CUSTOM", name, value });
export const output = (text, more) => custom("agent.output", { stream: "stdout", text, ...more });

export const call = (toolCallId, toolCallName, args, more) => [
  { type: "TOOL_CALL_START", toolCallId, toolCallName, ...more },
  { type: "TOOL_CALL_ARGS", toolCallId, delta: JSON.stringify(args), ...more },
];

export const result = (toolCallId, content, more) => ({
  type: "TOOL_CALL_RESULT",
  toolCallId,
  content,
  ...more,
});

export const subagent = (subagentRunId, name, more) => ({
  type: "SUBAGENT_STARTED",
  subagentRunId,
  name,
  ...more,
});

export const think = (delta, messageId = "r") => ({
  type: "REASONING_MESSAGE_CONTENT",
  messageId,
  delta,
});

export const numbered = (count, line) => Array.from({ length: count }, (_, n) => line(n));
