// How to point each real agent CLI at the scripted model, in a scratch home, with nothing else set.
import { globSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { startModel } from "./model.js";

/** How many milliseconds a CLI may take to start, which is long on a busy machine. */
export const START = 120_000;
/** A PNG of one pixel, in base64. */
export const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
export const IMAGE = {
  type: "image",
  source: { type: "data", mimeType: "image/png", value: PIXEL },
};

function binaryFolder(pattern) {
  const [found] = globSync(join(import.meta.dirname, "node_modules", pattern)).sort();
  if (!found) throw new Error(`${pattern} is not installed: run scripts/test-agents`);
  return dirname(found);
}

function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

const base = (home, pattern) => ({ HOME: home, PATH: `${binaryFolder(pattern)}:/usr/bin:/bin` });

/**
 * `conversations` is the folder in the home that holds them. `refused` is a call that the agent's
 * default permissions do not allow. `asks` has the arguments and variables with which it asks before
 * a command, and makes such a call. An agent that `steers` takes a message between two tools.
 * `oneWay` is an argument that is not on its driver's list, so that the one-way format is used.
 * An agent that `knowsPrices` says what its requests cost.
 */
export const AGENTS = {
  claude: {
    extra: ["--allowedTools", "Bash"],
    oneWay: ["--output-format", "stream-json"],
    knowsPrices: true,
    steers: true,
    asks: {
      extra: ["--permission-mode", "default"],
      call: (command) => AGENTS.claude.shell(command),
    },
    conversations: ".claude/projects",
    shell: (command) => ({ name: "Bash", args: { command } }),
    refused: (box) => ({ name: "Write", args: { file_path: box.path("refused"), content: "" } }),
    hostTool: (name, args) => ({ name: `mcp__runwarden__${name}`, args }),
    environment: (home, model) => ({
      ...base(home, "@anthropic-ai/claude-code-*/claude"),
      ANTHROPIC_BASE_URL: model,
      ANTHROPIC_API_KEY: "dummy",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      DISABLE_AUTOUPDATER: "1",
      DISABLE_TELEMETRY: "1",
    }),
  },
  codex: {
    // Its own sandbox needs namespaces that a container may not give.
    extra: ["-c", 'sandbox_mode="danger-full-access"'],
    oneWay: ["--color", "never"],
    steers: true,
    asks: {
      extra: [],
      call: (cmd) => ({
        name: "exec_command",
        args: { cmd, login: false, sandbox_permissions: "require_escalated", justification: "To" },
      }),
    },
    conversations: ".codex/sessions",
    shell: (cmd) => ({ name: "exec_command", args: { cmd, login: false, yield_time_ms: 30_000 } }),
    refused: () => ({
      name: "exec_command",
      args: { cmd: "touch refused", sandbox_permissions: "require_escalated", justification: "To" },
    }),
    hostTool: (name, args) => ({ name, namespace: "mcp__runwarden", args }),
    environment(home, model) {
      write(
        join(home, ".codex/config.toml"),
        `model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false

[model_providers.scripted]
name = "scripted"
base_url = "${model}/v1"
env_key = "SCRIPTED_KEY"
`,
      );
      return { ...base(home, "@openai/codex-*/vendor/*/bin/codex"), SCRIPTED_KEY: "dummy" };
    },
  },
  opencode: {
    extra: [],
    oneWay: ["--title", "Tests"],
    knowsPrices: true,
    steers: true,
    asks: {
      extra: [],
      env: { OPENCODE_PERMISSION: JSON.stringify({ bash: "ask" }) },
      call: (command) => AGENTS.opencode.shell(command),
    },
    conversations: ".local/share/opencode",
    shell: (command) => ({ name: "bash", args: { command, description: "A command" } }),
    refused: (box) => ({ name: "read", args: { filePath: box.path("../outside") } }),
    hostTool: (name, args) => ({ name: `runwarden_${name}`, args }),
    environment: (home, model) => ({
      ...base(home, "opencode-*-*/bin/opencode"),
      OPENCODE_CONFIG_CONTENT: JSON.stringify({
        model: "scripted/scripted",
        share: "disabled",
        provider: {
          scripted: {
            npm: "@ai-sdk/openai-compatible",
            options: { baseURL: `${model}/v1`, apiKey: "dummy" },
            models: {
              scripted: {
                modalities: { input: ["text", "image"], output: ["text"] },
                cost: { input: 4, output: 20 },
              },
            },
          },
        },
      }),
      OPENCODE_DISABLE_AUTOUPDATE: "1",
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      npm_config_offline: "true",
    }),
  },
  gemini: {
    extra: ["--yolo"],
    asks: { extra: [], call: (command) => AGENTS.gemini.shell(command) },
    conversations: ".gemini/tmp",
    shell: (command) => ({ name: "run_shell_command", args: { command } }),
    refused: () => AGENTS.gemini.shell("touch refused"),
    hostTool: (name, args) => ({ name: `mcp_runwarden_${name}`, args }),
    environment(home, model) {
      const settings = {
        security: { auth: { selectedType: "gemini-api-key" } },
        // With no model named, Gemini first asks one which to use.
        model: { name: "scripted" },
        general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
        privacy: { usageStatisticsEnabled: false },
      };
      write(join(home, ".gemini/settings.json"), JSON.stringify(settings));
      return {
        HOME: home,
        PATH: `${binaryFolder(".bin/gemini")}:${dirname(process.execPath)}:/usr/bin:/bin`,
        GEMINI_API_KEY: "dummy",
        GOOGLE_GEMINI_BASE_URL: model,
      };
    },
  },
};

/** Starts the model, and gives the environment in which `runwarden` finds the agent and it the model. */
export async function prepare(t, name, box, script) {
  const model = await startModel(script);
  t.after(() => model.close());
  const env = AGENTS[name].environment(box.path("home"), model.url);
  mkdirSync(env.HOME, { recursive: true });
  return { model, env };
}
