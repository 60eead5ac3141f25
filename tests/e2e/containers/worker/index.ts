// The example's Worker, with a stand-in where Cloudflare would put `ctx.container`.
import { AgentSandbox as Example } from "../../../../examples/containers/worker.ts";
import { StandIn } from "./stand-in.ts";

export {
  default,
  Launcher,
  RunCoordinator,
  RunIndex,
} from "../../../../examples/containers/worker.ts";

type Arguments = ConstructorParameters<typeof Example>;

export class AgentSandbox extends Example {
  override sleepAfter = 0.3;

  constructor(ctx: Arguments[0], env: Arguments[1] & { HOST: Fetcher }) {
    const container = new StandIn(ctx, env.HOST);
    Object.defineProperty(ctx, "container", { value: container, configurable: true });
    if (ctx.id.name === "lost-alarms") loseImmediateAlarms(ctx.storage);
    // The host sees each of the coordinator's answers, so that a test can count, delay or lose it.
    const fetch = async (url: string, init: RequestInit) => {
      const answer = await env.RUNWARDEN.fetch(url, init);
      const copy = new Response(await answer.text(), answer);
      await container.ask("check");
      return copy;
    };
    super(ctx, { ...env, RUNWARDEN: { fetch } as Fetcher });
  }
}

/** workerd does this only now and then: when the running alarm is of the same millisecond. */
function loseImmediateAlarms(storage: DurableObjectStorage): void {
  const setAlarm = storage.setAlarm.bind(storage);
  storage.setAlarm = async (time) => {
    if (Number(time) > Date.now()) await setAlarm(time);
  };
}
