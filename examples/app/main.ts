// Starts the app on loopback. docs/guide.md says how to run it, and explains it.
import { startGitHost } from "./git-host.ts";
import { createApp } from "./server.ts";

const { API_KEY, RUNWARDEN_URL = "http://127.0.0.1:8787", APP_PORT = "3000" } = process.env;
if (!API_KEY) {
  console.error("API_KEY is not set. Run: node --env-file=.dev.vars examples/app/main.ts");
  process.exit(1);
}

const gitHost = await startGitHost();
process.on("exit", gitHost.close);
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit());

const app = createApp({ url: RUNWARDEN_URL, key: API_KEY, gitHost });
app.listen(Number(APP_PORT), "127.0.0.1", () => console.log(`Open http://127.0.0.1:${APP_PORT}`));
