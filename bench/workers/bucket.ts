import type { R2Bucket } from "@cloudflare/workers-types/index.ts";

/**
 * The least that a Worker can do with a large file: it streams parts to R2, and the object back.
 * It needs parts because Cloudflare refuses a request body of over 100 MB.
 */
export default {
  async fetch(request: Request, { FILES }: { FILES: R2Bucket }): Promise<Response> {
    const [, key = "", uploadId, part] = new URL(request.url).pathname.split("/");
    if (request.method === "GET") return new Response((await FILES.get(key))?.body as never);
    if (request.method === "DELETE") {
      await FILES.delete(key);
      return new Response(null, { status: 204 });
    }
    if (!uploadId) return Response.json((await FILES.createMultipartUpload(key)).uploadId);
    const upload = FILES.resumeMultipartUpload(key, uploadId);
    if (part) return Response.json(await upload.uploadPart(Number(part), request.body as never));
    return Response.json(await upload.complete((await request.json()) as never));
  },
};
