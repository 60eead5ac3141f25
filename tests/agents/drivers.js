// Each agent CLI with its two-way driver, and again with its one-way format if it has one.
import { AGENTS } from "./agents.js";

/** `args` choose the driver, and `warnings` are what every run with it begins with. */
export function driversOf(name) {
  const twoWay = { name, title: name, isOneWay: false, args: [], warnings: [] };
  const args = AGENTS[name].oneWay;
  if (!args) return [twoWay];
  const warnings = ["agent.one_way"];
  return [twoWay, { name, title: `${name}, one-way,`, isOneWay: true, args, warnings }];
}

export const DRIVERS = Object.keys(AGENTS).flatMap(driversOf);
