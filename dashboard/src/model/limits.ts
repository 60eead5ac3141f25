import type { Timeouts } from "runwarden";

/** What each limit measures. They are shown under the names that the API and the CLI use. */
export const LIMITS: { [name in keyof Timeouts]: string } = {
  stall: "No activity, with nothing open",
  tool: "No activity, with work open",
  heartbeat: "No contact at all",
  connect: "Until the first contact",
  run: "The whole run",
  warning: "From a warning until the failure",
  answer: "A call that waits for an answer",
  hostTool: "A host tool that is executing",
  grace: "For a stopped agent to exit",
  linger: "No contact after the end",
  collect: "For the agent to hand in its files",
};
