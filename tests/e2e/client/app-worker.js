// A user's Worker, which makes a run and tails it in both ways.
import { AgentClient, Runwarden } from "runwarden";

export default {
  async fetch(_request, env) {
    const bound = (url, init) => env.RUNWARDEN.fetch(url, init);
    const runwarden = new Runwarden({ url: env.URL, key: env.KEY, fetch: bound });
    const created = await runwarden.createRun({ launch: false });
    const agent = new AgentClient(created);
    await agent.append([{ type: "RUN_STARTED" }], { offset: 0 });

    const outlines = [];
    for (const webSocket of [false, true]) {
      const seen = [];
      for await (const frame of runwarden.run(created.runId).tail({ webSocket })) {
        seen.push(frame.seq ?? frame.record.status);
        if (frame.seq === 0) await agent.exit({ code: 0 });
      }
      outlines.push(seen.join(" "));
    }
    return new Response(outlines.join(", "));
  },
};
