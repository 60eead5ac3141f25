// A stand-in for a service such as GitHub. It serves the sample as a private repository of each
// customer, and issues tokens that can read only that customer's.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

export interface GitHost {
  repositoryOf(customer: string): string;
  issueToken(customer: string): Promise<string>;
}

export async function startGitHost(): Promise<GitHost & { close(): void }> {
  const folder = commitSample();
  const customerByCredentials = new Map<string | undefined, string>();

  // Git can clone from plain files over HTTP.
  const server = createServer(async (request, response) => {
    const [, customer, ...path] = new URL(`http://host${request.url}`).pathname.split("/");
    if (customerByCredentials.get(request.headers.authorization) !== customer) {
      response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
      return;
    }
    const file = await readFile(join(folder, ...path)).catch(() => undefined);
    response.writeHead(file ? 200 : 404).end(file);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;

  return {
    repositoryOf: (customer) => `http://127.0.0.1:${port}/${customer}`,
    async issueToken(customer) {
      const token = `git_${randomBytes(16).toString("hex")}`;
      customerByCredentials.set(`Basic ${btoa(`x-access-token:${token}`)}`, customer);
      return token;
    },
    close() {
      server.close();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** Gives a new git folder whose one commit has the files of `sample`. */
function commitSample(): string {
  const folder = mkdtempSync(join(tmpdir(), "runwarden-sample-"));
  // The user's own git settings, such as signing, must not apply here.
  const env = { PATH: process.env.PATH, GIT_DIR: folder, GIT_WORK_TREE: "." };
  const cwd = join(import.meta.dirname, "sample");
  const git = (...args: string[]) => execFileSync("git", args, { cwd, env });
  git("init", "--initial-branch=main");
  git("add", ".");
  git("-c", "user.name=Sample", "-c", "user.email=sample@example.com", "commit", "-m", "Greet");
  git("update-server-info");
  return folder;
}
