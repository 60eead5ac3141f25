import { createRequire } from "node:module";
import { arch, availableParallelism, cpus, totalmem, type } from "node:os";
import type { Figure, Spread } from "./figure.ts";

const digits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

export const number = (value: number): string => digits.format(value);

export function machine(): string {
  const workerd = createRequire(import.meta.url)("workerd/package.json").version;
  const hardware = `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}`;
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${hardware}, ${memory}, ${type()} ${arch()}; workerd ${workerd}, Node ${process.version}`;
}

/** A Markdown table, as docs/performance.md has it. */
export function table(rows: { row: string; figures: Figure[] }[]): string {
  const head = ["Row", "Work", "Runwarden", "Baseline", "Ratio", "Target"];
  const body = rows.flatMap(({ row, figures }) =>
    figures.map((figure, index) => [index ? "" : `\`${row}\``, ...cells(figure)]),
  );
  return [head, head.map(() => "---"), ...body].map((line) => `| ${line.join(" | ")} |`).join("\n");
}

export function cells({ work, unit, runwarden, baseline, ratio, target }: Figure): string[] {
  const bound = target && `${target.is} ${target.bound}${target.of === "ratio" ? "×" : ""}`;
  return [
    work,
    spread(runwarden, ` ${unit}`),
    baseline ? `${baseline.name}: ${spread(baseline, "")}` : "",
    ratio ? spread(ratio, "×") : "",
    target ? `${bound}: ${target.met ? "met" : "**missed**"}` : "",
  ];
}

function spread({ median, min, max }: Spread, unit: string): string {
  return `${number(median)}${unit}${min === max ? "" : ` (${number(min)}–${number(max)})`}`;
}
