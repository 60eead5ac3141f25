const UNITS = ["KiB", "MiB", "GiB"];

/** Shows a number of bytes in the units that the limits on files are given in. */
export function size(bytes: number): string {
  let text = `${bytes} B`;
  let value = bytes;
  for (const unit of UNITS) {
    if (Math.round(value) < 1024) break;
    value /= 1024;
    text = `${Number(value.toFixed(value < 10 ? 1 : 0))} ${unit}`;
  }
  return text;
}
