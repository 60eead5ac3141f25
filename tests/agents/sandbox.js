import { Sandbox } from "../e2e/cli/support/index.js";

/** Its CLIs have a closed stdin. With an open one, each run first waits for a piped prompt. */
export class AgentSandbox extends Sandbox {
  start(...args) {
    const cli = super.start(...args);
    cli.child.stdin.end();
    return cli;
  }
}
