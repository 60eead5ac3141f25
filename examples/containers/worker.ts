// The coordinator and its sandboxes, as one Worker. docs/containers.md explains the set-up.
import { Sandbox, type SandboxEnv } from "runwarden/containers";

export { Launcher } from "runwarden/containers";
export { default, RunCoordinator, RunIndex } from "runwarden/worker";

interface Env extends SandboxEnv {
  ANTHROPIC_API_KEY: string;
}

export class AgentSandbox extends Sandbox<Env> {
  // The agent can read these, so never pass the coordinator's API_KEY.
  override envVars = { ANTHROPIC_API_KEY: this.env.ANTHROPIC_API_KEY };
}
