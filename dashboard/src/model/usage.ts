// Reads a record's `usage`, which is whatever the agent reported.
import { fields, plain } from "../api/json.ts";

const KINDS = [
  { key: "inputTokens", name: "Input", isPart: false },
  { key: "cachedInputTokens", name: "read from cache", isPart: true },
  { key: "cacheWriteInputTokens", name: "written to cache", isPart: true },
  { key: "outputTokens", name: "Output", isPart: false },
  { key: "reasoningTokens", name: "reasoning", isPart: true },
];

export interface ModelUsage {
  /** It is empty if the agent did not name the model. */
  model: string;
  total: number;
  /** The kinds that were used. One that `isPart` is included in the kind above it. */
  kinds: { name: string; isPart: boolean; tokens: number }[];
}

/** AG-UI's usage is a list, with an entry for each model. */
export function usageByModel(usage: unknown): ModelUsage[] {
  if (!Array.isArray(usage)) return [];
  return usage.map(fields).map((entry) => {
    const kinds = KINDS.map(({ key, name, isPart }) => ({
      name,
      isPart,
      tokens: amount(entry[key]),
    }));
    const inAndOut = amount(entry.inputTokens) + amount(entry.outputTokens);
    return {
      model: plain(entry.model),
      // This is how the coordinator counts tokens against a budget.
      total: Math.max(amount(entry.totalTokens), inAndOut),
      kinds: kinds.filter(({ tokens }) => tokens > 0),
    };
  });
}

/** It rounds down, so that 100% means that the budget is spent. */
export function percentOf(used: number, limit: number): number {
  return Math.floor((100 * used) / limit);
}

function amount(value: unknown): number {
  // A very large number is kept as its text, which `plain` gives.
  const number = typeof value === "string" ? 0 : Number(plain(value));
  return Number.isFinite(number) && number > 0 ? Math.round(number) : 0;
}
