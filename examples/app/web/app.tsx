// The page: who is signed in, their runs, and the run that the address names.
import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { RunPage, Summary } from "runwarden";
import { backend } from "./backend.ts";
import { Chat } from "./chat.tsx";
import { Composer } from "./composer.tsx";

const customer = /(?:^|; )customer=(\w+)/.exec(document.cookie)?.[1];
const openRunId = new URLSearchParams(location.search).get("run");

function signIn(name: string) {
  // biome-ignore lint/suspicious/noDocumentCookie: This stands in for a real sign-in.
  document.cookie = `customer=${name}; SameSite=Strict`;
  location.assign("/");
}

async function startRun(prompt: string) {
  const { runId } = await backend<{ runId: string }>("", { prompt });
  location.assign(`/?run=${runId}`);
}

function RunList() {
  const [runs, setRuns] = useState<Summary[]>([]);
  useEffect(() => {
    const refresh = () => backend<RunPage>("").then((page) => setRuns(page.runs), console.error);
    refresh();
    const timer = setInterval(refresh, 2000);
    return () => clearInterval(timer);
  }, []);

  return (
    <nav aria-label="Runs">
      {runs.map(({ runId, title, status, waitingCalls }) => (
        <a key={runId} href={`/?run=${runId}`} aria-current={runId === openRunId}>
          {title} <small>{waitingCalls > 0 ? "needs you" : status}</small>
        </a>
      ))}
    </nav>
  );
}

function Content() {
  if (!customer) return <h2>Choose a customer to sign in as.</h2>;
  if (openRunId) return <Chat runId={encodeURIComponent(openRunId)} />;
  return (
    <>
      <h2>What should the agent do in your repository?</h2>
      <Composer label="Task" example="Fix the greeting" button="Start" onSend={startRun} />
    </>
  );
}

render(
  <>
    <aside>
      <h1>Background agents</h1>
      <p>
        {["acme", "globex"].map((name) => (
          <button
            key={name}
            type="button"
            class={name === customer ? "" : "plain"}
            onClick={() => signIn(name)}
          >
            {name}
          </button>
        ))}
      </p>
      {customer && <a href="/">New task</a>}
      {customer && <RunList />}
    </aside>
    <main>
      <Content />
    </main>
  </>,
  document.body,
);
