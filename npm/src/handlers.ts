// Receives the coordinator's requests. Nothing reaches your code unless its signature is right.
import { Webhook } from "standardwebhooks";
import type { Launch, ToolCall, WebhookEvent } from "./wire.ts";

export interface HandlerOptions {
  /** The coordinator's `WEBHOOK_SECRET`, `TOOLS_SECRET` or `RUNNER_SECRET`. */
  secret: string;
}

type Handler = (request: Request) => Promise<Response>;

/** The coordinator sends less than this. A body has to be held before it can be verified. */
const MOST_BODY_BYTES = 32 * 1024 * 1024;

/**
 * Webhooks come at least once and in any order, and a repeat has the same `id`. If `receive`
 * throws, so does the handler, and the coordinator sends the webhook again.
 */
export function webhookHandler(
  options: HandlerOptions,
  receive: (event: WebhookEvent, delivery: { id: string }) => unknown,
): Handler {
  return verified(options, async (event: WebhookEvent, id) => {
    await receive(event, { id });
    return new Response(null, { status: 204 });
  });
}

/**
 * What a tool returns is the call's result, and the message of what it throws is shown to the
 * agent. A `Response` is sent as it is, such as a 202 to answer later.
 */
export function toolHandler(
  options: HandlerOptions,
  tools: { [name: string]: (call: ToolCall) => unknown },
): Handler {
  return verified(options, async (call: ToolCall) => {
    try {
      const tool = Object.hasOwn(tools, call.name) ? tools[call.name] : undefined;
      if (!tool) throw new Error(`The tool server has no tool named ${call.name}`);
      const result = (await tool(call)) ?? null;
      return result instanceof Response ? result : Response.json({ result });
    } catch (error) {
      return Response.json({ error: (error instanceof Error && error.message) || String(error) });
    }
  });
}

/**
 * A launch may be repeated, so start one agent for each `runId`. The reply is 202 unless `start`
 * returns a `Response`, such as a 503 when there is no room. If it throws, so does the handler.
 */
export function launchHandler(
  options: HandlerOptions,
  start: (launch: Launch) => unknown,
): Handler {
  return verified(options, async (launch: Launch) => {
    const reply = await start(launch);
    return reply instanceof Response ? reply : new Response(null, { status: 202 });
  });
}

function verified<Body>(
  { secret }: HandlerOptions,
  handle: (body: Body, id: string) => Promise<Response>,
): Handler {
  const verifier = verifierOf(secret);
  return async (request) => {
    if (request.method !== "POST") {
      return refusal(405, "method_not_allowed", "Only POST is accepted", { allow: "POST" });
    }
    const bytes = await readBody(request);
    if (!bytes) return refusal(413, "too_large", "The body is over 32 MiB");
    let body: Body;
    try {
      body = verifier.verify(bytes, Object.fromEntries(request.headers)) as Body;
    } catch (error) {
      return refusal(401, "unauthorized", `The signature was refused: ${(error as Error).message}`);
    }
    return handle(body, request.headers.get("webhook-id") ?? "");
  };
}

function verifierOf(secret: string): Webhook {
  try {
    return new Webhook(secret);
  } catch {
    // The library's own message may quote a part of the secret.
    throw new TypeError("`secret` must be `whsec_` plus base64, as it is set on the coordinator");
  }
}

/** Gives nothing if the body is too large. */
async function readBody(request: Request): Promise<Uint8Array | undefined> {
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  let size = 0;
  for await (const chunk of request.body ?? []) {
    size += chunk.length;
    if (size > MOST_BODY_BYTES) return undefined;
    chunks.push(chunk);
  }
  return new Uint8Array(await new Blob(chunks).arrayBuffer());
}

function refusal(status: number, code: string, error: string, headers = {}): Response {
  return Response.json({ error, code }, { status, headers });
}
