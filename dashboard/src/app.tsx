import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Client } from "./api/client.ts";
import { type Route, useRoute } from "./browser/route.ts";
import { recall, remember } from "./browser/storage.ts";
import { ListPage } from "./list/page.tsx";
import { RunPage } from "./run/page.tsx";
import { SignIn } from "./sign-in.tsx";
import { Frame } from "./ui/frame.tsx";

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
  const [key, setKey] = useState(() => recall("key"));
  const [refused, setRefused] = useState(false);

  function signOut(wasRefused: boolean): void {
    remember("key", undefined);
    setKey(undefined);
    setRefused(wasRefused);
  }

  const client = useMemo(() => new Client("app", key ?? "", () => signOut(true)), [key]);
  if (key === undefined) {
    return (
      <Frame>
        <SignIn refused={refused} onSignedIn={setKey} />
      </Frame>
    );
  }
  const leave = (
    <button type="button" class="ghost" onClick={() => signOut(false)}>
      Sign out
    </button>
  );
  return (
    <Frame home extra={key ? leave : undefined}>
      {route.runId ? (
        <RunPage key={route.runId} client={client} id={route.runId} />
      ) : (
        <ListPage client={client} query={route.query} />
      )}
    </Frame>
  );
}
