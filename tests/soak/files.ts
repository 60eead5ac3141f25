// The files that an agent leaves behind, and how a simulated agent hands them in.

import { hash } from "node:crypto";
import { check, type Json, type RequestOptions, type Run } from "../e2e/support/index.ts";
import { INSTANCE } from "./channel.ts";
import { persist, unlessServerError } from "./network.ts";
import type { Random } from "./random.ts";

export interface File {
  name: string;
  size: number;
  sha256: string;
}

/** A file of this size is uploaded in more than one part. */
export const LARGE_FILE_BYTES = 17 << 20;

/** One to three files. Few are large, since they would take the CPU from everything else. */
export function planFiles(random: Random): File[] {
  return Array.from({ length: random.between(1, 3) }, (_, index) => {
    const name = `out/résumé ${index} of ${random.between(0, 1e6)}.bin`;
    const size = random.percent(4) ? LARGE_FILE_BYTES : random.pick([0, 100, 70_000]);
    return describeFile(name, contentOf({ name, size }));
  });
}

export function contentOf({ name, size }: Pick<File, "name" | "size">): Buffer {
  // The pattern's length divides no part's, so parts that change places change the file.
  return Buffer.alloc(size, hash("sha256", name, "buffer").subarray(1));
}

export function describeFile(name: string, content: Uint8Array): File {
  return { name, size: content.length, sha256: hash("sha256", content) };
}

/** The coordinator has given an upload up, as when two copies of one part crossed in the bucket. */
class GivenUp extends Error {}

/** Uploads a file, and starts again if the coordinator asks for that, as the supervisor does. */
export async function upload(run: Run, file: File, signal: AbortSignal): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await uploadOnce(run, file, signal);
    } catch (error) {
      if (!(error instanceof GivenUp) || attempt === 3) throw error;
    }
  }
}

/** Each request is repeated until the coordinator has answered it. */
async function uploadOnce(run: Run, file: File, signal: AbortSignal): Promise<void> {
  const send = async (
    method: string,
    path: string,
    { body, headers }: RequestOptions,
  ): Promise<Json> => {
    const options = { token: run.agentToken, headers: { ...INSTANCE, ...headers }, body, signal };
    const reply = await persist(signal, () =>
      run.api
        .request(method, `/_agent/${run.runId}/uploads${path}`, options)
        .then(unlessServerError),
    );
    if (reply.status === 404) throw new GivenUp(reply.text);
    return check(reply);
  };
  const { name, size, sha256 } = file;
  const { uploadId, partBytes } = await send("POST", "", {
    headers: { "idempotency-key": hash("sha256", name) },
    body: { type: "artifact", name, size },
  });
  const content = contentOf(file);
  const parts = Math.max(1, Math.ceil(size / partBytes));
  for (let part = 1; part <= parts; part++) {
    const body = content.subarray((part - 1) * partBytes, part * partBytes);
    await send("PUT", `/${uploadId}/${part}`, { body });
  }
  const { done } = await send("POST", `/${uploadId}`, { body: { sha256 } });
  if (!done) throw new Error(`The upload of ${name} is not done after its last request`);
}
