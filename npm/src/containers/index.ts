export { Launcher } from "./launcher.ts";
export { Sandbox, type SandboxEnv } from "./sandbox.ts";
