import type { JSX } from "preact";
import type { Settings } from "runwarden";
import { Empty } from "../ui/parts.tsx";

// The command asks for the key, so that the key is neither on screen nor in the shell's history.
const ASK_FOR_KEY = "printf 'API key: ' && read -rs KEY && echo &&\n";

function supervise(base: string, needsKey: boolean): string {
  const key = needsKey ? ' RUNWARDEN_API_KEY="$KEY"' : "";
  return `RUNWARDEN_URL='${base}'${key} \\\n  runwarden run --title 'First run' -- echo Hello`;
}

function launch(base: string, needsKey: boolean): string {
  const key = needsKey ? ' -H "Authorization: Bearer $KEY"' : "";
  const body = '{"messages": [{"role": "user", "content": "Say hello"}]}';
  return `curl '${base}runs'${key} \\\n  -H 'Content-Type: application/json' \\\n  -d '${body}'`;
}

/** Without a runner nothing starts a run that is only created, and it would fail. */
export function FirstRun({ settings }: { settings?: Settings }): JSX.Element {
  const base = new URL(".", location.href).href;
  const needsKey = settings?.auth !== "none";
  const command = (settings?.runner ? launch : supervise)(base, needsKey);
  return (
    <Empty icon="pulse" title="No runs yet">
      {settings?.runner ? (
        <p>Create one, and your runner will start it. Paste this into bash or zsh:</p>
      ) : (
        <p>
          Start one with the <code>runwarden</code> command, which{" "}
          <code>cargo install --path cli</code> installs. Paste this into bash or zsh:
        </p>
      )}
      <pre>{(needsKey ? ASK_FOR_KEY : "") + command}</pre>
    </Empty>
  );
}
