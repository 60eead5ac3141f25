import { WorkerEntrypoint } from "cloudflare:workers";
import type { Launch } from "../wire.ts";
import type { Sandbox } from "./sandbox.ts";

/**
 * Passes each launch to its thread's sandbox. Bind it as `RUNNER`. It checks no signature, since
 * only a service binding can reach a named entrypoint, so never make it the default export.
 */
export class Launcher extends WorkerEntrypoint<{ SANDBOX: DurableObjectNamespace<Sandbox> }> {
  override async fetch(request: Request): Promise<Response> {
    // The bytes are passed on as they came, because parsing would round large numbers.
    const body = await request.arrayBuffer();
    const { threadId, runId }: Launch = JSON.parse(new TextDecoder().decode(body));
    const { text, ...reply } = await this.env.SANDBOX.getByName(threadId).launch(runId, body);
    return new Response(text, reply);
  }
}
