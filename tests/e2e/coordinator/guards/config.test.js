import assert from "node:assert/strict";
import { it } from "node:test";
import {
  API_KEY,
  activeRun,
  assertFails,
  assertRefused,
  MIB,
  newSecret,
  startReceiver,
  startWorker,
  together,
  until,
} from "../support/index.js";

const DEFAULTS = {
  connect: "5m",
  stall: "5m",
  tool: "1h",
  heartbeat: "90s",
  run: "none",
  hostTool: "10m",
  answer: "24h",
  warning: "2m",
  grace: "30s",
  linger: "1h",
  collect: "5m",
};

together(
  "settings",
  () => {
    it("has the documented defaults", async (t) => {
      const worker = await startWorker({}, t);
      const config = await worker.get("/config");
      assert.deepEqual(config.timeouts, DEFAULTS);
      assert.partialDeepStrictEqual(config, {
        onStall: "stop",
        nudges: 2,
        onLoop: "warn",
        retries: 0,
        retention: "none",
        maxLogBytes: 256 * MIB,
        runnerMode: "push",
      });
      assert.deepEqual(config.warnings, []);
      assert.deepEqual((await (await worker.createRun()).record()).timeouts, DEFAULTS);
    });

    it("lets the narrowest scope win, and null return to the app's value", async (t) => {
      const vars = {
        CONNECT_TIMEOUT: "1m",
        STALL_TIMEOUT: "2m",
        TOOL_TIMEOUT: "3m",
        HEARTBEAT_TIMEOUT: "4m",
        RUN_TIMEOUT: "5m",
        HOST_TOOL_TIMEOUT: "6m",
        ANSWER_TIMEOUT: "7m",
        WARNING_TIMEOUT: "8m",
        GRACE_TIMEOUT: "9m",
        LINGER_TIMEOUT: "10m",
        COLLECT_TIMEOUT: "11m",
        ON_STALL: "detach",
      };
      const app = Object.fromEntries(Object.keys(DEFAULTS).map((name, i) => [name, `${i + 1}m`]));
      const worker = await startWorker({ vars }, t);
      const run = await worker.createRun({ timeouts: { stall: "150s", run: "none", tool: null } });
      const limits = ({ timeouts, onStall }) => ({ ...timeouts, onStall });
      assert.deepEqual(limits(await run.record()), {
        ...app,
        stall: "150s",
        run: "none",
        onStall: "detach",
      });
      assert.deepEqual(
        limits(await run.patch({ timeouts: { stall: null, tool: "2h" }, onStall: "warn" })),
        { ...app, tool: "2h", run: "none", onStall: "warn" },
      );
      assert.deepEqual(limits(await run.patch({ timeouts: null, onStall: null })), {
        ...app,
        onStall: "detach",
      });
    });

    it("falls back to the default with a warning, so that no typo turns a limit off", async (t) => {
      const vars = {
        STALL_TIMEOUT: "0",
        TOOL_TIMEOUT: "-5m",
        HEARTBEAT_TIMEOUT: 300,
        CONNECT_TIMEOUT: "5 mintues",
        LINGER_TIMEOUT: "none",
        ON_STALL: "ignore",
        RETENTION: "7",
        MAX_LOG_BYTES: "lots",
        RUNNER_MODE: "pull",
        RUNNER_PARAMS: "{",
        AUTH: "off",
      };
      const worker = await startWorker({ vars }, t);
      const config = await worker.get("/config");
      assert.deepEqual(config.timeouts, DEFAULTS);
      assert.partialDeepStrictEqual(config, {
        onStall: "stop",
        retention: "none",
        maxLogBytes: 256 * MIB,
        auth: "key",
      });
      for (const name of Object.keys(vars))
        assert.match(config.warnings.join("\n"), new RegExp(name));
      await assertRefused(worker.request("GET", "/runs", { token: null }), 401, "unauthorized");
    });

    it("applies a deploy's new limit to live runs that set none", async (t) => {
      const worker = await startWorker({}, t);
      const [inherits, own] = [
        await activeRun(worker),
        await activeRun(worker, { timeouts: { stall: "1h" } }),
      ];
      await worker.restart({ vars: { STALL_TIMEOUT: "500ms", WARNING_TIMEOUT: "200ms" } });
      await assertFails(inherits, "stalled");
      assert.equal((await own.record()).status, "running");
    });

    it("shows no secret", async (t) => {
      const vars = { RUNNER_PARAMS: '{"modelKey": "private-param"}' };
      for (const target of ["RUNNER", "TOOLS", "WEBHOOK"]) {
        vars[`${target}_URL`] = "http://127.0.0.1:9/private-path?key=private-query";
        vars[`${target}_SECRET`] = newSecret();
      }
      const { text, body } = await (await startWorker({ vars }, t)).request("GET", "/config");
      assert.deepEqual(body.warnings, []);
      assert.doesNotMatch(text, new RegExp(`whsec_|private-|${API_KEY}`));
    });

    it("sends nothing unsigned to a URL that has no secret, and says so", async (t) => {
      const target = await startReceiver(undefined, t);
      const vars = {
        RUNNER_URL: target.url,
        TOOLS_URL: target.url,
        WEBHOOK_URL: target.url,
        WEBHOOK_SECRET: "plain!",
      };
      const worker = await startWorker({ vars }, t);
      const warnings = (await worker.get("/config")).warnings.join("\n");
      for (const name of ["RUNNER", "TOOLS", "WEBHOOK"])
        assert.match(warnings, new RegExp(`${name}_SECRET`));
      await assertFails(await worker.createRun(), "launch_failed");
      await (await worker.createRun({ launch: false })).cancel({ force: true });
      await until(() =>
        worker
          .jsonLogs()
          .some(({ event, target }) => event === "delivery.failed" && target === "webhook"),
      );
      assert.deepEqual(target.requests, []);
    });

    it("builds the agent's URLs on PUBLIC_URL", async (t) => {
      const run = await (
        await startWorker({ vars: { PUBLIC_URL: "https://warden.test/" } }, t)
      ).createRun();
      assert.equal(run.agentUrl, `https://warden.test/_agent/${run.runId}`);
      assert.equal(run.bridgeUrl, `https://warden.test/_bridge/${run.runId}`);
    });
  },
  3,
);
