import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { it } from "node:test";
import { promisify } from "node:util";
import {
  assertAtLeast,
  ROOT,
  respond,
  STATELESS,
  sleep,
  startReceiver,
  startWorker,
  together,
} from "../support/index.js";

const CLI = join(ROOT, "node_modules/@modelcontextprotocol/conformance/dist/index.js");
const conformance = (...args) =>
  promisify(execFile)(process.execPath, [CLI, ...args]).catch((failure) => failure);

/** What does not apply, as patterns over `SCENARIO REVISION` and `SCENARIO:CHECK`. */
const NOT_APPLICABLE = [
  [/^(resources-|sep-2164-resource)/, "the bridge offers no resources"],
  [/^(prompts-|completion-)/, "the bridge offers no prompts, and so no completion"],
  [/^(logging-|tools-call-with-logging)/, "the bridge does not declare logging"],
  [
    /^(tools-call-sampling|tools-call-elicitation|elicitation-|input-required-)/,
    "a host tool asks the app, never the client, for input",
  ],
  [/^caching:.*-(prompts|resources)-/, "the bridge has no prompts or resources to cache"],
  [/^server-stateless:.*-(undeclared|missing)-capability/, "no tool needs a client's capability"],
  [
    /^server-(session-lifecycle|sse-polling|sse-multiple-streams) 2025/,
    "it needs a session id, and the bridge gives none",
  ],
];

const IMAGE = { type: "image", mimeType: "image/png", data: "AAAA" };
const RESOURCE = {
  type: "resource",
  resource: { uri: "test://a", mimeType: "text/plain", text: "a" },
};
const ANSWERS = {
  test_simple_text: { result: "Text" },
  test_image_content: { content: [IMAGE] },
  test_audio_content: { content: [{ type: "audio", mimeType: "audio/wav", data: "AAAA" }] },
  test_embedded_resource: { content: [RESOURCE] },
  test_multiple_content_types: { content: [{ type: "text", text: "Text" }, IMAGE, RESOURCE] },
  test_error_handling: { error: "On purpose" },
  test_tool_with_progress: { result: "Done" },
  test_logging_tool: { result: "Done" },
  test_streaming_elicitation: { result: "Done" },
};
const SCHEMAS = {
  test_custom_headers: {
    type: "object",
    properties: { region: { type: "string", "x-mcp-header": "Region" } },
  },
  json_schema_2020_12_tool: `{
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]}, "then": {"required": ["phone"]}, "else": {"required": ["email"]},
    "additionalProperties": false
  }`,
};
const tools = [...Object.keys(ANSWERS), ...Object.keys(SCHEMAS)].map((name) => ({
  name,
  description: name,
  inputSchema: typeof SCHEMAS[name] === "string" ? JSON.parse(SCHEMAS[name]) : SCHEMAS[name],
}));

const toolServer = await startReceiver(async ({ body }, response) => {
  // This is a slow tool. The suite wants three progress notifications, and the third comes at 3 s.
  if (body.name === "test_tool_with_progress") await sleep(5000);
  respond(response, 200, ANSWERS[body.name] ?? { result: "Done" });
});

// The suite cannot send a bearer token, so this adds one.
let run;
const proxy = await startReceiver(({ method, headers, text }, response) => {
  const options = { method, headers: { ...headers, authorization: `Bearer ${run.bridgeToken}` } };
  const upstream = request(run.bridgeUrl, options, (reply) => {
    // The suite hangs up on some requests without waiting for their reply.
    if (response.destroyed) return reply.destroy();
    response.writeHead(reply.statusCode, reply.headers).flushHeaders();
    pipeline(reply, response, () => {});
  });
  upstream.on("error", () => response.destroy()).end(text);
});
const worker = await startWorker({
  services: { TOOLS: toolServer },
  vars: { ALLOWED_ORIGINS: proxy.url },
});
run = await worker.createRun({ tools });

const { stdout: listing } = await conformance("list", "--server");
const scenarios = [...listing.matchAll(/^ {2}- (\S+) \[(.+)\]$/gm)];

together(
  "the official conformance suite",
  () => {
    it("has scenarios to run", () => assertAtLeast(scenarios.length, 50));

    for (const revision of ["2025-11-25", STATELESS]) {
      for (const [, scenario] of scenarios.filter(([, , revisions]) =>
        revisions.includes(revision),
      )) {
        const reason = (name) => NOT_APPLICABLE.find(([pattern]) => pattern.test(name))?.[1];
        it(`${revision}: ${scenario}`, { skip: reason(`${scenario} ${revision}`) }, async (t) => {
          const folder = mkdtempSync(join(tmpdir(), "runwarden-conformance-"));
          t.after(() => rmSync(folder, { recursive: true }));
          await conformance(
            "server",
            "--url",
            proxy.url,
            "--scenario",
            scenario,
            "--spec-version",
            revision,
            "--timeout",
            "90000",
            "-o",
            folder,
          );
          const checks = JSON.parse(
            readFileSync(join(folder, readdirSync(folder)[0], "checks.json"), "utf8"),
          );
          const faults = checks.filter(
            ({ status, id }) => /FAILURE|WARNING/.test(status) && !reason(`${scenario}:${id}`),
          );
          assertAtLeast(checks.length, 1);
          assert.deepEqual(
            faults.map(
              ({ id, errorMessage, description }) => `${id}: ${errorMessage ?? description}`,
            ),
            [],
          );
        });
      }
    }
  },
  3,
);
