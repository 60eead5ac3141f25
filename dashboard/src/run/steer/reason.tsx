import type { JSX } from "preact";

export function Reason(): JSX.Element {
  return (
    <label class="field">
      Reason, for the agent (optional)
      <input name="reason" type="text" autocomplete="off" />
    </label>
  );
}

export function reasonIn(data: FormData): string | undefined {
  return String(data.get("reason")).trim() || undefined;
}
