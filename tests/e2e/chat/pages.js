// The real chat clients, each as a page that has just loaded. `shown` is what a user would see.
import { HttpAgent } from "@ag-ui/client";
import { ChatClient, fetchServerSentEvents } from "@tanstack/ai-client";
import { AbstractChat, DefaultChatTransport } from "ai";
import { until } from "../support/index.ts";

const getJson = async (url) => (await fetch(url)).json();

/** What `useChat` is, without React. */
class Chat extends AbstractChat {
  constructor({ messages, ...init }) {
    const state = {
      status: "ready",
      messages,
      pushMessage: (message) => state.messages.push(structuredClone(message)),
      popMessage: () => state.messages.pop(),
      replaceMessage: (index, message) => state.messages.splice(index, 1, structuredClone(message)),
      snapshot: (thing) => structuredClone(thing),
    };
    super({ ...init, state });
  }
}

function aiLine(role, part) {
  if (part.type === "text") return `${role}: ${part.text}`;
  if (part.type === "reasoning") return `thinks: ${part.text}`;
  if (part.type === "file") return `file: ${part.filename} ${part.url}`;
  if (part.type === "steering-message") return part.parts.map((part) => aiLine("user", part));
  if (part.type !== "dynamic-tool") return [];
  const call = `calls: ${part.toolName} ${JSON.stringify(part.input)}`;
  if (part.state === "output-error") return [call, `fails: ${part.errorText}`];
  return part.state === "output-available" ? [call, `gets: ${part.output}`] : call;
}

export async function aiPage(api, { beforeResume } = {}) {
  const { messages, activeRunId } = await getJson(api);
  const transport = new DefaultChatTransport({
    api,
    prepareReconnectToStreamRequest: () => ({ api: `${api}/stream?runId=${activeRunId ?? ""}` }),
  });
  const custom = [];
  const onData = ({ type }) => custom.push(type.replace("data-", ""));
  const chat = new Chat({ id: "ignored", messages, transport, onData });
  await beforeResume?.();
  if (activeRunId) chat.resumeStream();
  return {
    chat,
    custom,
    send: (text) => void chat.sendMessage({ text }),
    repeat: () => chat.regenerate(),
    stop: () => fetch(`${api}/stop`, { method: "POST" }),
    close: () => chat.stop(),
    messages: () => chat.messages,
    shown: () => chat.messages.flatMap((m) => m.parts.flatMap((part) => aiLine(m.role, part))),
    status: () => chat.status,
    error: () => chat.error?.message,
  };
}

function tanstackLine(role, part) {
  if (part.type === "text") return `${role}: ${part.content}`;
  if (part.type === "thinking") return `thinks: ${part.content}`;
  if (part.type === "tool-call") return `calls: ${part.name} ${part.arguments}`;
  return `${part.state === "error" ? "fails" : "gets"}: ${part.content}`;
}

export async function tanstackPage(api, { beforeResume } = {}) {
  const custom = [];
  const fetchClient = async (url, init) => {
    const reply = await fetch(url, init);
    if (url.includes("threadId=")) await beforeResume?.();
    return reply;
  };
  const chat = new ChatClient({
    threadId: "ignored",
    persistence: true,
    connection: fetchServerSentEvents(api, { cancelUrl: `${api}/stop`, fetchClient }),
    onCustomEvent: (name) => custom.push(name),
  });
  chat.attach();
  await until(() => !chat.getSnapshot().isHydrating);
  return {
    chat,
    custom,
    send: (text) => void chat.sendMessage(text),
    repeat: () => chat.reload(),
    stop: () => fetch(`${api}/stop`, { method: "POST" }),
    close: () => chat.dispose(),
    messages: () => chat.getMessages(),
    shown: () => chat.getMessages().flatMap((m) => m.parts.map((p) => tanstackLine(m.role, p))),
    // The status is `ready` a moment before the client takes another message.
    status: () => (chat.getIsLoading() ? "streaming" : chat.getStatus()),
    error: () => chat.getError()?.message,
  };
}

function agUiLines({ role, content, toolCalls = [] }) {
  const label = { reasoning: "thinks", tool: "gets" }[role] ?? role;
  const calls = toolCalls.map(({ function: f }) => `calls: ${f.name} ${f.arguments}`);
  return [...(content ? [`${label}: ${content}`] : []), ...calls];
}

export async function agUiPage(api) {
  const { messages, activeRunId } = await getJson(api);
  const initialMessages = messages.map(({ runId, undelivered, isError, ...message }) => message);
  const agent = new HttpAgent({ url: api, initialMessages });
  let status = "ready";
  let error;
  async function run(parameters) {
    status = "streaming";
    await agent.runAgent(parameters).catch((cause) => {
      error = cause.message;
    });
    status = error ? "error" : "ready";
  }
  if (activeRunId) run({ runId: activeRunId });
  return {
    send(content) {
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
      run();
    },
    close: () => agent.abortRun(),
    shown: () => agent.messages.flatMap(agUiLines),
    status: () => status,
    error: () => error,
  };
}
