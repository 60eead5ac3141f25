import type { R2Bucket } from "@cloudflare/workers-types/index.ts";

/** The least that a Worker can do with a file: it streams each body to or from R2, whole. */
export default {
  async fetch(request: Request, { FILES }: { FILES: R2Bucket }): Promise<Response> {
    const key = new URL(request.url).pathname;
    if (request.method === "GET") {
      const object = await FILES.get(key);
      return object ? new Response(object.body as never) : new Response(null, { status: 404 });
    }
    await (request.method === "PUT" ? FILES.put(key, request.body as never) : FILES.delete(key));
    return new Response(null, { status: 204 });
  },
};
