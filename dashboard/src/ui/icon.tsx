import type { JSX } from "preact";

const PATHS = {
  alert: "M8 2.2 14.3 13.3H1.7ZM8 6.6v3M8 11.4v.1",
  back: "M9.5 3.5 5 8l4.5 4.5",
  bolt: "M9 1.8 3.5 9H8l-1 5.2L12.5 7H8Z",
  branch: "M4 2.5v11M4 5.5c0 3 2 4 5 4h3.5M10.5 7l2.5 2.5-2.5 2.5",
  bridge: "M2.5 5.5h11M11 3l2.5 2.5L11 8M13.5 10.5h-11M5 8l-2.5 2.5L5 13",
  check: "m3 8.5 3.3 3.3L13 4.7",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2ZM8 4.8V8l2.2 1.4",
  cross: "m4 4 8 8M12 4l-8 8",
  dot: "M8 7.2a.8.8 0 1 0 0 1.6.8.8 0 0 0 0-1.6Z",
  down: "M8 3v10M4 9l4 4 4-4",
  download: "M8 2.5v8M4.8 7.5 8 10.7l3.2-3.2M3 13.5h10",
  file: "M3.5 2h5.5l3.5 3.5V14h-9ZM9 2v3.5h3.5",
  gauge: "M3.2 12.6a6 6 0 1 1 9.6 0M8 9l2.6-3",
  idea: "M6 11c0-1.8-2-2.2-2-5a4 4 0 0 1 8 0c0 2.8-2 3.2-2 5ZM6.5 13.5h3",
  link: "M6.5 9.5l3-3M7.3 4.5l1-1a3 3 0 0 1 4.2 4.2l-1 1M8.7 11.5l-1 1a3 3 0 0 1-4.2-4.2l1-1",
  pause: "M5.8 3.5v9M10.2 3.5v9",
  person: "M8 2.5a2.6 2.6 0 1 0 0 5.2 2.6 2.6 0 0 0 0-5.2ZM3 13.5a5 3.6 0 0 1 10 0",
  pulse: "M1.5 8.5h3L6.3 3.5l3.2 9 1.8-4h3.2",
  repeat: "M13 8a5 5 0 1 1-1.7-3.8M11.8 1.6v3h-3",
  result: "M4 3v5.5h8.5M10 6l2.5 2.5L10 11",
  step: "M4 14V2.5h8L10.2 5.5 12 8.5H4",
  stop: "M4 4h8v8H4Z",
  text: "M2.5 3h11v7.5H7L4.5 13v-2.5h-2Z",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2ZM8 2v12M8 5.5h5.4M8 8h6M8 10.5h5.4",
  tool: "m3 4.5 3.5 3.5L3 11.5M8.5 12H13",
  unfold: "m4 6 4 4 4-4",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
