// What the coordinator is told about a launch. The text of a refusal becomes `launch.error`.

export interface LaunchReply {
  status: number;
  headers: { [name: string]: string };
  text: string;
}

/** The `Container` class reports the first as a 503, and passes the second on in a 500. */
const FULL = /no container instance available|maximum number of running container instances/i;

/** It reads the body, because the `Container` class never sleeps while one is unread. */
export async function launchReply(response: Response): Promise<LaunchReply> {
  const text = await response.text();
  if (FULL.test(text)) {
    return {
      status: 503,
      headers: {},
      text: "No container is free: max_instances or the Cloudflare account's limit is reached, or a first deploy is not ready yet.",
    };
  }
  const retryAfter = response.headers.get("retry-after");
  const headers: LaunchReply["headers"] = retryAfter ? { "retry-after": retryAfter } : {};
  return { status: response.status, headers, text };
}
