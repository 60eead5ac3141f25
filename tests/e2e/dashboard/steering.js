// What the tests of actions share.
import { randomUUID } from "node:crypto";
import { check } from "../support/api.ts";
import { until } from "../support/index.ts";

export const card = (page) => page.getByRole("region", { name: "Waiting calls" });
export const results = (page) => page.getByRole("region", { name: "Results" });
export const dialog = (page) => page.getByRole("dialog");
export const focused = (page) =>
  page.evaluate(
    () => document.activeElement.ariaLabel ?? document.activeElement.textContent.trim(),
  );

/** Makes one of the agent's own prompts. `args` is JSON text, so that it arrives as it is written. */
export async function ask(run, name, args = "{}") {
  const kind = name ? `"type":"permission","name":"${name}"` : '"type":"question"';
  const headers = { "idempotency-key": randomUUID() };
  return (await check(run.agent("calls", { headers, body: `{${kind},"args":${args}}` }))).call;
}

export async function stateOf(run, { callId }) {
  return (await run.calls()).find((call) => call.callId === callId);
}

/** Waits until a button takes clicks, and gives its middle. */
export async function spotOf(button) {
  await button.scrollIntoViewIfNeeded();
  await until(async () => !(await button.isDisabled()));
  const { x, y, width, height } = await button.boundingBox();
  return [x + width / 2, y + height / 2];
}

/** Puts `handle` in the way of the page's next request with this method. */
export async function interceptNext(page, method, handle) {
  let isUsed = false;
  await page.route("**/runs/**", (route) => {
    if (isUsed || route.request().method() !== method) return route.fallback();
    isUsed = true;
    return handle(route);
  });
}

export const loseRequest = (route) => route.abort();
export const loseReply = (route) => route.fetch().then(() => route.abort());

/** Holds the page's next request with this method, until `release` is called. */
export async function holdNext(page, method) {
  const held = Promise.withResolvers();
  await interceptNext(page, method, held.resolve);
  return { held: held.promise, release: async () => (await held.promise).continue() };
}
