// A setup hook: checks out the repository that the run's metadata names, in the thread's folder.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

// No shell is involved, and `--` precedes the app's text, so metadata cannot add a command or option.
function git(...args: string[]): void {
  const { status, error } = spawnSync("git", args, { stdio: "inherit" });
  if (status !== 0) fail(`git ${args[0]} failed${error ? `: ${error.message}` : ""}`);
}

if (existsSync(".git/index")) {
  console.log("Continuing in the thread's checkout.");
} else {
  const metadata: Record<string, unknown> = JSON.parse(process.env.RUNWARDEN_METADATA ?? "{}");
  const { repository, ref = "HEAD" } = metadata;
  if (typeof repository !== "string" || typeof ref !== "string") {
    fail('The first run of a thread needs the metadata {"repository": URL, "ref": optional}.');
  }
  // Unlike `git clone`, these steps can be repeated after one of them was cut off.
  git("init", "--quiet");
  git("config", "--", "remote.origin.url", repository);
  git("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*");
  git("fetch", "--", "origin", ref);
  git("checkout", "-B", "work", "FETCH_HEAD");
}
