import type { JSX } from "preact";
import { useLayoutEffect, useMemo } from "preact/hooks";
import { Client } from "./api/client.ts";
import { lastListHref, listHref, type Route, useRoute } from "./browser/route.ts";
import { dropRefused, signOut, useSession } from "./browser/session.ts";
import { ListPage } from "./list/page.tsx";
import { RunPage } from "./run/page.tsx";
import { SignIn } from "./sign-in.tsx";
import { Frame } from "./ui/frame.tsx";
import { Results } from "./ui/results.tsx";

export function App(): JSX.Element {
  const route = useRoute();
  const token = route.query.get("token");
  return route.runId && token ? (
    <AsViewer key={`${route.runId} ${token}`} runId={route.runId} token={token} />
  ) : (
    <AsApp route={route} />
  );
}

function AsViewer({ runId, token }: { runId: string; token: string }): JSX.Element {
  const client = useMemo(() => new Client("viewer", token), [token]);
  return (
    <Frame extra={<span class="tag">Read-only</span>}>
      <RunPage client={client} id={runId} />
    </Frame>
  );
}

function AsApp({ route }: { route: Route }): JSX.Element {
  const { key, endedBy } = useSession();
  if (key !== undefined) return <SignedIn key={key} apiKey={key} route={route} />;
  return (
    <Frame>
      <SignIn endedBy={endedBy} />
    </Frame>
  );
}

function SignedIn({ apiKey, route }: { apiKey: string; route: Route }): JSX.Element {
  const { runId, query } = route;
  const client = useMemo(() => new Client("app", apiKey, () => dropRefused(apiKey)), [apiKey]);
  useLayoutEffect(() => () => client.close(), [client]);

  // What had the focus has gone with the page before, so the keyboard starts from the new one.
  useLayoutEffect(() => {
    scrollTo(0, 0);
    document.querySelector("main")?.focus({ preventScroll: true });
  }, [runId]);

  const leave = (
    <button type="button" class="ghost" onClick={signOut}>
      Sign out
    </button>
  );
  return (
    <Frame home={runId ? lastListHref() : listHref()} extra={apiKey ? leave : undefined}>
      {runId ? (
        <RunPage key={runId} client={client} id={runId} />
      ) : (
        <ListPage client={client} query={query} />
      )}
      <Results />
    </Frame>
  );
}
