// Runs the example on workerd, with the bindings that its wrangler.toml names.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { parse } from "smol-toml";
import { API_KEY, BUILD, modulesOf, ROOT } from "../support/index.ts";

export const EXAMPLE = join(ROOT, "examples/containers");

const config = parse(readFileSync(join(EXAMPLE, "wrangler.toml"), "utf8"));

async function bundle() {
  // `runwarden/worker` is only in the packed package, where it is this same build.
  const readyWorker = ({ onResolve }) =>
    onResolve({ filter: /^runwarden\/worker$/ }, () => ({ path: "./index.js", external: true }));
  const { outputFiles } = await build({
    entryPoints: [join(import.meta.dirname, "worker/index.ts")],
    bundle: true,
    format: "esm",
    external: ["cloudflare:workers"],
    plugins: [{ name: "ready-worker", setup: readyWorker }],
    write: false,
  });
  return { type: "ESModule", path: join(BUILD, "example.js"), contents: outputFiles[0].text };
}

export async function deploy({ port, hostPort, storage, logs }) {
  const { modules, modulesRoot } = modulesOf({});
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      name: config.name,
      compatibilityDate: config.compatibility_date,
      compatibilityFlags: config.compatibility_flags,
      modules: [await bundle(), ...modules],
      modulesRoot,
      bindings: {
        ...config.vars,
        API_KEY: `${API_KEY}, a-second-key-0123456789abcdef`,
        ANTHROPIC_API_KEY: "dummy",
      },
      durableObjects: Object.fromEntries(
        config.durable_objects.bindings.map(({ name, class_name }) => [
          name,
          { className: class_name, useSQLite: true },
        ]),
      ),
      r2Buckets: config.r2_buckets.map(({ binding }) => binding),
      serviceBindings: {
        ...Object.fromEntries(
          config.services.map(({ binding, service, entrypoint }) => [
            binding,
            { name: service, entrypoint },
          ]),
        ),
        HOST: { external: { address: `127.0.0.1:${hostPort}`, http: {} } },
      },
      host: "127.0.0.1",
      port: 0,
      unsafeDirectSockets: [{ host: "127.0.0.1", port }],
      resourcePersistencePath: storage,
      cf: false,
      telemetry: { enabled: false },
      handleStructuredLogs: ({ message }) => {
        logs.push(message);
        if (process.env.RUNWARDEN_TEST_LOG) console.error(message);
      },
    }),
  );
  await miniflare.ready;
  return miniflare;
}
