// Run by scripts/test-openapi, which puts Schemathesis on PATH.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Receiver, Worker } from "../support/index.ts";

const CHECKS = [
  "not_a_server_error",
  "status_code_conformance",
  "content_type_conformance",
  "response_headers_conformance",
  "response_schema_conformance",
];

// The runner refuses every launch, so that /ag-ui's streams end.
const RUNNER = await Receiver.start((_, response) => response.writeHead(400).end());
const TOOLS = await Receiver.start(({ body }, response) =>
  response.end(JSON.stringify({ result: body.args })),
);
const worker = await Worker.start({ assets: true, services: { RUNNER, TOOLS } });
const folder = mkdtempSync(join(tmpdir(), "runwarden-openapi-"));
const seen = join(folder, "seen");

try {
  const options = `--checks ${CHECKS} --phases examples,coverage,fuzzing --seed 1 --max-examples 50
    --generation-database none --request-timeout 60 --max-redirects 0 --suppress-health-check all
    --continue-on-failure --warnings off`.split(/\s+/);
  const child = spawn(
    "schemathesis",
    ["run", `${worker.url}/openapi.json`, ...options, ...process.argv.slice(2)],
    {
      cwd: folder,
      stdio: "inherit",
      timeout: 20 * 60_000,
      env: {
        ...process.env,
        PYTHONDONTWRITEBYTECODE: "1",
        SCHEMATHESIS_HOOKS: join(import.meta.dirname, "hooks.py"),
        RUNWARDEN_URL: worker.url,
        RUNWARDEN_API_KEY: worker.key,
        SEEN_FILE: seen,
      },
    },
  );
  const [code] = await once(child, "close");
  assert.equal(code, 0, "Schemathesis found a fault");

  // Schemathesis skips the document's own route, and cannot open a WebSocket.
  const { paths } = await worker.get("/openapi.json");
  const lines = readFileSync(seen, "utf8");
  const neverSucceeded = Object.values(paths)
    .flatMap(Object.values)
    .map(({ operationId }) => operationId)
    .filter((id) => id !== "getOpenApi")
    .filter((id) => !lines.includes(id === "openLink" ? "openLink 426" : `${id} 2`));
  assert.deepEqual(neverSucceeded, [], "These operations never got past their guards");
} finally {
  await Promise.all([worker.stop(), RUNNER.stop(), TOOLS.stop()]);
  rmSync(folder, { recursive: true });
}
