// A scripted model on loopback. It speaks Anthropic Messages, OpenAI Responses, chat completions and
// Gemini's generateContent.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/**
 * Each request that offers tools gets the script's next turn: `{thinking?, text?, call?: {name, args,
 * namespace?}, finish?}` or `{status, error}`. `finish` replaces a chat completion's finish reason.
 * A turn may also be a function, which can take its time to return one. The last turn repeats. Other
 * requests (titles) get a word.
 */
export async function startModel(script) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const path = new URL(request.url, "http://model").pathname;
    // Gemini's path has the model's name before a colon.
    const dialect = DIALECTS[path.split(":").at(-1)];
    if (request.method !== "POST" || !dialect) return response.writeHead(404).end();
    const body = await json(request);
    let turn = { text: "Untitled" };
    if (body.tools?.length) {
      turn = script[Math.min(requests.length, script.length - 1)];
      requests.push(body);
    }
    const number = requests.length;
    if (typeof turn === "function") turn = await turn(body);
    if (turn.error) {
      const error = { type: "invalid_request_error", message: turn.error };
      response.writeHead(turn.status, { "content-type": "application/json" });
      return response.end(JSON.stringify({ type: "error", error }));
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of dialect(turn, number, body.model)) {
      if (event.type) response.write(`event: ${event.type}\n`);
      response.write(`data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    close: () => server.close().closeAllConnections(),
  };
}

export const USAGE = { input: 100, output: 20 };

const halves = (text) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];

function* messages({ thinking, text, call }, n, model) {
  const usage = { input_tokens: USAGE.input, output_tokens: 0 };
  const message = { id: `msg_${n}`, type: "message", role: "assistant", model, content: [], usage };
  yield { type: "message_start", message };
  const blocks = [
    thinking && [
      { type: "thinking", thinking: "", signature: "" },
      [
        { type: "thinking_delta", thinking },
        { type: "signature_delta", signature: "c2lnbmVk" },
      ],
    ],
    text && [
      { type: "text", text: "" },
      halves(text).map((text) => ({ type: "text_delta", text })),
    ],
    call && [
      { type: "tool_use", id: `toolu_${n}`, name: call.name, input: {} },
      halves(JSON.stringify(call.args)).map((partial_json) => ({
        type: "input_json_delta",
        partial_json,
      })),
    ],
  ];
  for (const [index, [content_block, deltas]] of blocks.filter(Boolean).entries()) {
    yield { type: "content_block_start", index, content_block };
    for (const delta of deltas) yield { type: "content_block_delta", index, delta };
    yield { type: "content_block_stop", index };
  }
  const delta = { stop_reason: call ? "tool_use" : "end_turn" };
  yield { type: "message_delta", delta, usage: { output_tokens: USAGE.output } };
  yield { type: "message_stop" };
}

function* responses({ thinking, text, call }, n) {
  const id = `resp_${n}`;
  yield { type: "response.created", response: { id } };
  const items = [
    thinking && {
      type: "reasoning",
      id: `rs_${n}`,
      summary: [{ type: "summary_text", text: thinking }],
    },
    text && {
      type: "message",
      id: `msg_${n}`,
      role: "assistant",
      content: [{ type: "output_text", text }],
    },
    call && {
      type: "function_call",
      call_id: `call_${n}`,
      name: call.name,
      namespace: call.namespace,
      arguments: JSON.stringify(call.args),
    },
  ];
  for (const item of items.filter(Boolean)) yield { type: "response.output_item.done", item };
  const usage = {
    input_tokens: USAGE.input,
    output_tokens: USAGE.output,
    total_tokens: USAGE.input + USAGE.output,
  };
  yield { type: "response.completed", response: { id, usage } };
}

function* completions({ thinking, text, call, finish }, n, model) {
  const chunk = (delta, finish_reason = null) => ({
    id: `chat_${n}`,
    object: "chat.completion.chunk",
    model,
    choices: [{ index: 0, delta, finish_reason }],
  });
  yield chunk({ role: "assistant" });
  if (thinking) yield chunk({ reasoning_content: thinking });
  if (text) yield* halves(text).map((content) => chunk({ content }));
  if (call) {
    const named = { name: call.name, arguments: JSON.stringify(call.args) };
    yield chunk({ tool_calls: [{ index: 0, id: `call_${n}`, type: "function", function: named }] });
  }
  const usage = { prompt_tokens: USAGE.input, completion_tokens: USAGE.output };
  yield { ...chunk({}, finish ?? (call ? "tool_calls" : "stop")), usage };
  yield "[DONE]";
}

function* generateContent({ thinking, text, call }) {
  const chunk = (parts, more) => ({ candidates: [{ content: { role: "model", parts }, ...more }] });
  if (thinking) yield chunk([{ thought: true, text: thinking }]);
  if (text) yield* halves(text).map((text) => chunk([{ text }]));
  const last = call ? { functionCall: { name: call.name, args: call.args } } : { text: "" };
  const usageMetadata = { promptTokenCount: USAGE.input, candidatesTokenCount: USAGE.output };
  yield { ...chunk([last], { finishReason: "STOP" }), usageMetadata };
}

const DIALECTS = {
  "/v1/messages": messages,
  "/v1/responses": responses,
  "/v1/chat/completions": completions,
  streamGenerateContent: generateContent,
};
