// The app's backend. It alone has the API key, and it decides who may touch which run.
import { type RunClient, Runwarden, RunwardenError } from "runwarden";
import type { GitHost } from "./git-host.ts";

export interface Settings {
  /** The coordinator's address, which browsers must be able to reach too. */
  url: string;
  key: string;
  gitHost: GitHost;
}

const CUSTOMERS = ["acme", "globex"];

/** A stand-in for your sign-in. It believes a cookie that anyone can set, so replace it. */
function customerOf(request: Request): string {
  const customer = /(?:^|; )customer=(\w+)/.exec(request.headers.get("cookie") ?? "")?.[1];
  if (!customer || !CUSTOMERS.includes(customer)) throw refusal(401, "Choose a customer first.");
  return customer;
}

export function createApi({ url, key, gitHost }: Settings) {
  const runwarden = new Runwarden({ url, key });

  async function startRun(customer: string, prompt: string) {
    const { runId } = await runwarden.createRun({
      owner: customer,
      messages: [{ role: "user", content: prompt }],
      shareMessages: true,
      metadata: { repository: gitHost.repositoryOf(customer) },
      secrets: { GIT_TOKEN: await gitHost.issueToken(customer) },
    });
    // The rest of the reply has the agent's token, which could read the secret.
    return { runId };
  }

  /** The API key opens every run, so each request for one passes through this check. */
  async function runOf(customer: string, runId: string): Promise<RunClient> {
    const run = runwarden.run(runId);
    if ((await run.record()).owner !== customer) throw refusal(404, "Not found.");
    return run;
  }

  async function route(request: Request): Promise<object> {
    const customer = customerOf(request);
    const [, , collection, runId, action = ""] = new URL(request.url).pathname.split("/");
    if (collection !== "runs") throw refusal(404, "Not found.");
    const body = request.method === "POST" ? await bodyOf(request) : {};

    if (!runId) {
      if (request.method === "POST") return startRun(customer, text(body, "prompt"));
      return runwarden.listRuns({ owner: customer });
    }
    const run = await runOf(customer, runId);
    switch (`${request.method} ${action}`) {
      case "GET viewer":
        return { url, key: await run.viewerToken() };
      case "POST say":
        return run.send({ content: text(body, "content") });
      case "POST approve":
        return run.approve(text(body, "callId"));
      case "POST deny":
        return run.deny(text(body, "callId"));
      case "POST stop":
        return run.cancel();
      default:
        throw refusal(404, "Not found.");
    }
  }

  return async (request: Request): Promise<Response> => {
    try {
      return Response.json(await route(request), { headers: { "cache-control": "no-store" } });
    } catch (error) {
      if (error instanceof Response) return error;
      if (!(error instanceof RunwardenError)) throw error;
      // A run that does not exist must look the same as another customer's.
      if (error.status === 404) return refusal(404, "Not found.");
      const isUsersFault = [400, 409, 413, 429].includes(error.status);
      return refusal(isUsersFault ? error.status : 502, error.message);
    }
  };
}

const refusal = (status: number, error: string) => Response.json({ error }, { status });

async function bodyOf(request: Request): Promise<Record<string, unknown>> {
  const body = await request.json().catch(() => undefined);
  if (!body || typeof body !== "object") throw refusal(400, "The body must be a JSON object.");
  return body as Record<string, unknown>;
}

function text(body: Record<string, unknown>, name: string): string {
  const value = body[name];
  if (typeof value !== "string" || !value.trim()) throw refusal(400, `The ${name} must be text.`);
  return value.trim();
}
