// Prints TypeScript types for an OpenAPI document's schemas:
//   node openapi/types.ts docs/openapi.json > openapi/runwarden.d.ts
import { readFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";

type Schema = { $ref?: string; description?: unknown };

const [file] = process.argv.slice(2);
if (!file) throw new Error("Usage: node openapi/types.ts OPENAPI_JSON");

function forCompiler(_key: string, value: Schema | null): unknown {
  // Keywords beside a reference would give a numbered copy of its target.
  if (value?.$ref) return { $ref: value.$ref.replace("components/schemas", "$defs") };
  // A schema with nothing but a description allows any value, and would be taken for an object.
  const isAny = typeof value?.description === "string" && Object.keys(value).length === 1;
  return isAny ? { ...value, tsType: "unknown" } : value;
}

const { components } = JSON.parse(readFileSync(file, "utf8"), forCompiler);
const types = await compile({ type: "object", $defs: components.schemas }, "Runwarden", {
  bannerComment: "// Generated from the OpenAPI document by openapi/types.ts. Do not edit.",
  additionalProperties: false,
  unreachableDefinitions: true,
  style: { printWidth: 100, bracketSpacing: true },
});
process.stdout.write(
  types
    .replace(/^export interface Runwarden \{\}\n/m, "")
    .replace(/^( \*\n)? \* This interface was referenced by .*\n.*\n/gm, "")
    .replace(/^( *)\/\*\*\n *\* (.*)\n *\*\/$/gm, "$1/** $2 */"),
);
