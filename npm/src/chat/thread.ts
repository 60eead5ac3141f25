// One thread, as a chat may use it. A browser's request never chooses the thread.
import type { RunFilter, Runwarden } from "../client/runwarden.ts";
import { RunwardenError } from "../error.ts";
import type { CreateRun, RunRecord, Summary } from "../wire.ts";
import type { UserMessage } from "./message.ts";

/** What the backend chooses for a run, such as its `owner`, `secrets` and `tools`. */
export type ChatRun = Omit<CreateRun, "threadId" | "messages">;

/** Serves one thread to a chat client. Check that the user may use the thread first. */
export interface Chat {
  /** Starts a run for the request's last message, or rejoins the one it has, and streams it. */
  send(request: Request, run?: ChatRun): Promise<Response>;
  /** Gives the conversation, without the answer that `resume` will replay. */
  history(request: Request): Promise<Response>;
  /** Replays and follows the run in `?runId=`, or else the active one. With neither, it gives 204. */
  resume(request: Request): Promise<Response>;
  /** Cancels every run of the thread that has not ended, whatever the request names. */
  stop(request: Request): Promise<Response>;
}

export class Thread {
  readonly runwarden: Runwarden;
  readonly id: string;

  constructor(runwarden: Runwarden, id: string) {
    // Without an id, the coordinator would make a new thread for each message.
    if (typeof id !== "string" || id === "") {
      throw new TypeError(`A chat needs a thread's id, but was given ${JSON.stringify(id)}`);
    }
    this.runwarden = runwarden;
    this.id = id;
  }

  /** Gives the id of the message's run. It takes no signal, so that a reload loses no message. */
  async start(message: UserMessage, run: ChatRun = {}): Promise<string> {
    const body = { ...run, threadId: this.id, messages: [message] };
    try {
      return (await this.runwarden.createRun(body, { idempotencyKey: `chat:${message.id}` })).runId;
    } catch (cause) {
      if (!(cause instanceof RunwardenError && cause.code === "idempotency_conflict")) throw cause;
      const error =
        "This message was already sent, with other content or other settings. Send a new message.";
      throw new RunwardenError(cause.status, { code: cause.code, error }, { cause });
    }
  }

  /** The queued runs go first, so that none starts when the one before it stops. */
  async stop(): Promise<void> {
    for (const { runId } of await this.runs({ status: "running" })) {
      await this.runwarden.run(runId).cancel();
    }
  }

  /** The run that a request to resume means, which `record` has yet to check. */
  async runToResume({ url, signal }: Request): Promise<string | undefined> {
    const named = new URL(url).searchParams.get("runId");
    if (named) return named;
    const live = await this.runs({ status: "running" }, signal);
    return (live.findLast((run) => run.phase !== "queued") ?? live.at(-1))?.runId;
  }

  /** Gives `undefined` alike for a run that does not exist and for another thread's. */
  async record(runId: string, signal: AbortSignal): Promise<RunRecord | undefined> {
    try {
      const record = await this.runwarden.run(runId).record({ signal });
      return record.threadId === this.id ? record : undefined;
    } catch (error) {
      if (error instanceof RunwardenError && error.code === "not_found") return undefined;
      throw error;
    }
  }

  /** Newest first. */
  async runs(filter: Pick<RunFilter, "status">, signal?: AbortSignal): Promise<Summary[]> {
    const runs: Summary[] = [];
    let cursor: string | undefined;
    do {
      const query = { ...filter, threadId: this.id, limit: 1000, cursor };
      const page = await this.runwarden.listRuns(query, { signal });
      runs.push(...page.runs);
      cursor = page.cursor ?? undefined;
    } while (cursor);
    return runs;
  }
}
