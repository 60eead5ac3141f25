import { Container } from "@cloudflare/containers";
import { Webhook } from "standardwebhooks";
import { Runwarden } from "../client/runwarden.ts";
import { RunwardenError } from "../error.ts";
import { type LaunchReply, launchReply } from "./reply.ts";

export interface SandboxEnv {
  /** A service binding to the coordinator, which is normally this same Worker. */
  RUNWARDEN: Fetcher;
  API_KEY?: string;
}

/** A key for each run that may be using the container. It holds when that was last known. */
const RUN_PREFIX = "runwarden:run:";
const SECRET_KEY = "runwarden:secret";

const ALARM_DELAY_MS = 100;

/** The container is not kept for a run about which the coordinator has not answered for so long. */
const GIVE_UP_MS = 24 * 60 * 60 * 1000;

/**
 * One thread's container, whose image runs `runwarden serve`. Bind your subclass as `SANDBOX`.
 *
 * It asks the coordinator before it stops the container, and does not listen for `run.settled`:
 * a webhook can be missed, or arrive after the thread's next launch.
 */
export class Sandbox<Env extends SandboxEnv = SandboxEnv> extends Container<Env> {
  override defaultPort = 8788;
  /** How often it checks whether the thread is idle, and so the longest that it idles. */
  override sleepAfter: string | number = "1m";

  #launchesInFlight = 0;
  #stopping?: Promise<void>;

  /** Starts the container unless it is running, and hands it a launch. `Launcher` calls this. */
  async launch(runId: string, body: ArrayBuffer): Promise<LaunchReply> {
    // A container that is about to end must not accept the run.
    await this.#stopping;
    const { kv } = this.ctx.storage;
    if (!this.ctx.container?.running && this.#launchesInFlight === 0) {
      // The agents of a lost container are gone, although their runs linger for an hour.
      for (const key of this.#runs().keys()) kv.delete(key);
    }
    kv.put(RUN_PREFIX + runId, Date.now());

    this.#launchesInFlight++;
    try {
      const secret = this.#secret();
      this.envVars = { ...this.envVars, RUNNER_SECRET: secret };
      return await launchReply(await this.containerFetch(signedLaunch(secret, runId, body)));
    } finally {
      this.#launchesInFlight--;
      // The `Container` class deletes its alarm if that fires just before the container starts.
      await this.scheduleNextAlarm(ALARM_DELAY_MS);
    }
  }

  /**
   * The `Container` class sets its next alarm for the present millisecond. workerd ignores that if
   * the running alarm has the same time, and the checks would then end for good.
   */
  override async alarm(info?: AlarmInvocationInfo): Promise<void> {
    await super.alarm(info);
    if (this.ctx.container?.running) await this.scheduleNextAlarm(ALARM_DELAY_MS);
  }

  /** The `Container` class calls this after each `sleepAfter` without a request to the container. */
  override async onActivityExpired(): Promise<void> {
    for (const [key, knownAt] of this.#runs()) await this.#check(key, knownAt);
    // A launch may have come during the checks, so the runs are read again.
    if (this.#runs().size > 0 || this.#launchesInFlight > 0) return;
    // Nothing is left to hand in, and a process that ignores SIGTERM would be billed for ever.
    const destroyed = this.destroy();
    this.#stopping = destroyed.catch(() => {});
    await destroyed;
  }

  /** The client that reads runs' records. Override it if `API_KEY` is not what authorises that. */
  protected coordinator(): Runwarden {
    return new Runwarden({
      url: "https://runwarden.invalid",
      // During a rotation the variable holds several keys.
      key: this.env.API_KEY?.split(",").find((key) => key.trim()),
      fetch: (url, init) => this.env.RUNWARDEN.fetch(url, init),
      // The next check is the retry.
      retries: 0,
    });
  }

  #runs(): Map<string, number> {
    return new Map(this.ctx.storage.kv.list<number>({ prefix: RUN_PREFIX }));
  }

  /** Forgets the run if it no longer needs the container. */
  async #check(key: string, knownAt: number): Promise<void> {
    const { kv } = this.ctx.storage;
    const runId = key.slice(RUN_PREFIX.length);
    try {
      if (await this.#hasSettled(runId)) kv.delete(key);
      else kv.put(key, Date.now());
    } catch (error) {
      console.error(`The sandbox cannot tell whether ${runId} has settled: ${error}`);
      if (Date.now() - knownAt > GIVE_UP_MS) kv.delete(key);
    }
  }

  async #hasSettled(runId: string): Promise<boolean> {
    try {
      const { bridge, collecting } = await this.coordinator().run(runId).record();
      return bridge.state === "closed" && !collecting;
    } catch (error) {
      // Only a run that has settled can be deleted.
      if (error instanceof RunwardenError && error.code === "not_found") return true;
      throw error;
    }
  }

  /** Each thread has its own, so an agent that reads it learns nothing about other containers. */
  #secret(): string {
    const { kv } = this.ctx.storage;
    const stored = kv.get<string>(SECRET_KEY);
    if (stored) return stored;
    const bytes = crypto.getRandomValues(new Uint8Array(32));
    const secret = `whsec_${btoa(String.fromCharCode(...bytes))}`;
    kv.put(SECRET_KEY, secret);
    return secret;
  }
}

function signedLaunch(secret: string, id: string, body: ArrayBuffer): Request {
  const now = new Date();
  const headers = {
    "content-type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": String(Math.floor(now.getTime() / 1000)),
    "webhook-signature": new Webhook(secret).sign(id, now, new TextDecoder().decode(body)),
  };
  return new Request("http://container/run", { method: "POST", headers, body });
}
