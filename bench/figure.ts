export interface Spread {
  median: number;
  min: number;
  max: number;
}

/** A bound on a figure's ratio or, where `of` is "value", on Runwarden's own median. */
export interface Target {
  of: "ratio" | "value";
  is: "≥" | "≤";
  bound: number;
}

export interface Measurement {
  work: string;
  unit: string;
  /** One sample a round. */
  runwarden: number[];
  baseline?: { name: string; samples: number[] };
  target?: Target;
}

/** One line of the table. */
export interface Figure {
  work: string;
  unit: string;
  runwarden: Spread;
  baseline?: Spread & { name: string };
  /** Runwarden's sample over the baseline's, round by round. */
  ratio?: Spread;
  target?: Target & { met: boolean };
}

export const ratioAtLeast = (bound: number): Target => ({ of: "ratio", is: "≥", bound });
export const ratioAtMost = (bound: number): Target => ({ of: "ratio", is: "≤", bound });
export const atLeast = (bound: number): Target => ({ of: "value", is: "≥", bound });
export const atMost = (bound: number): Target => ({ of: "value", is: "≤", bound });

export function quantile(samples: number[], share: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const place = share * (sorted.length - 1);
  const [below = Number.NaN, above = below] = sorted.slice(Math.floor(place));
  return below + (above - below) * (place % 1);
}

export function summarize({ work, unit, runwarden, baseline, target }: Measurement): Figure {
  const figure: Figure = { work, unit, runwarden: spread(runwarden) };
  if (baseline) {
    figure.baseline = { name: baseline.name, ...spread(baseline.samples) };
    figure.ratio = spread(baseline.samples.map((theirs, i) => Number(runwarden[i]) / theirs));
  }
  if (target) {
    const value = Number((target.of === "ratio" ? figure.ratio : figure.runwarden)?.median);
    const met = target.is === "≥" ? value >= target.bound : value <= target.bound;
    figure.target = { ...target, met };
  }
  return figure;
}

function spread(samples: number[]): Spread {
  return { median: quantile(samples, 0.5), min: Math.min(...samples), max: Math.max(...samples) };
}
