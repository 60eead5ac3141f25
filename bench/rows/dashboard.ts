import type { Browser, Page } from "playwright-core";
import type { Run } from "../../tests/e2e/support/api.ts";
import { launchBrowser } from "../../tests/e2e/support/browser.ts";
import { sleep, Worker } from "../../tests/e2e/support/index.ts";
import { atMost, type Measurement, quantile } from "../figure.ts";
import type { Row } from "../session.ts";

const SHORT_LOG = 1000;
/** A browser calls a task of this many milliseconds long. */
const LONG_FRAME = 50;

/** Each five events are a sentence of Markdown and a whole tool call. */
function event(index: number): object {
  const toolCallId = String(Math.floor(index / 5));
  const file = `src/file${toolCallId}.ts`;
  return [
    { type: "TEXT_MESSAGE_CHUNK", messageId: toolCallId, delta: `Next I read **${file}**.` },
    { type: "TOOL_CALL_START", toolCallId, toolCallName: "Read" },
    { type: "TOOL_CALL_ARGS", toolCallId, delta: JSON.stringify({ file_path: file }) },
    { type: "TOOL_CALL_END", toolCallId },
    { type: "TOOL_CALL_RESULT", toolCallId, content: `export const value = ${toolCallId};` },
  ][index % 5] as object;
}

function append(run: Run, from: number, length: number): Promise<unknown> {
  return run.append(Array.from({ length }, (_, index) => event(from + index)));
}

/** The 95th percentile of the time between frames, while the page runs `eachFrame`. */
async function frameTime(page: Page, milliseconds: number, eachFrame = ""): Promise<number> {
  const times: number[] = await page.evaluate(`(async () => {
    const times = [];
    const start = await new Promise(requestAnimationFrame);
    for (let last = start; last - start < ${milliseconds}; last += times.at(-1)) {
      ${eachFrame};
      times.push((await new Promise(requestAnimationFrame)) - last);
    }
    return times;
  })()`);
  return quantile(times, 0.95);
}

interface Sample {
  opening: number;
  following: number;
  scrolling: number;
}

async function sample(
  worker: Worker,
  browser: Browser,
  events: number,
  ms: number,
): Promise<Sample> {
  const run = await worker.createRun();
  for (let from = 0; from < events; from += SHORT_LOG) await append(run, from, SHORT_LOG);
  const page = await browser.newPage({ viewport: { width: 1366, height: 700 } });
  const start = performance.now();
  await page.goto(`${worker.url}/#/runs/${run.runId}?token=${run.viewerToken}`);
  const total = page.locator(".total", { hasText: `${events.toLocaleString("en")} events` });
  await total.waitFor({ timeout: 120_000 });
  const opening = (performance.now() - start) / 1000;

  // The supervisor sends a batch every 50 ms while somebody watches.
  const writing = (async () => {
    for (let batch = 0; batch < (2 * ms) / 50; batch++) {
      await Promise.all([append(run, events + 5 * batch, 5), sleep(50)]);
    }
  })();
  const following = await frameTime(page, ms);
  const scrolling = await frameTime(
    page,
    ms,
    `document.querySelector(".scroller").scrollTop -= 40`,
  );
  await writing;
  await page.close();
  return { opening, following, scrolling };
}

export const dashboard: Row = async (session) => {
  const events = session.size(100_000, 2000);
  const milliseconds = session.size(4000, 200);
  const worker = await Worker.start({ assets: true });
  const browser = await launchBrowser();
  const long: Sample[] = [];
  const short: Sample[] = [];
  try {
    for (let round = 0; round < session.rounds(3); round++) {
      short.push(await sample(worker, browser, SHORT_LOG, milliseconds));
      long.push(await sample(worker, browser, events, milliseconds));
    }
  } finally {
    await browser.close();
    await worker.stop();
  }
  const measurement = (key: keyof Sample, work: string, unit: string): Measurement => ({
    work,
    unit,
    runwarden: long.map((one) => one[key]),
    baseline: { name: "at 1,000", samples: short.map((one) => one[key]) },
    target: unit === "ms" ? atMost(LONG_FRAME) : undefined,
  });
  return [
    measurement("opening", `The dashboard, at ${events.toLocaleString("en")} events: opening`, "s"),
    measurement("following", "A frame while it follows 100 events/s, p95", "ms"),
    measurement("scrolling", "The same while the reader scrolls", "ms"),
  ];
};
