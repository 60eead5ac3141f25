// The dashboard's routes are in the URL's hash. Paths such as `/runs/…` belong to the API, and a
// browser never sends the hash, which may hold a viewer token, to a server.
import { useEffect, useState } from "preact/hooks";
import { recall } from "./storage.ts";

export interface Route {
  /** The run that is open. It is absent on the list of runs. */
  runId?: string;
  query: URLSearchParams;
}

function current(): Route {
  const [, path = "", query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return {
    runId: /^\/runs\/([\w~-][\w.~-]*)\/?$/.exec(path)?.[1],
    query: new URLSearchParams(query),
  };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const update = (): void => setRoute(current());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}

export function listHref(query: { [name: string]: string } = {}): string {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return search.size > 0 ? `#/?${search}` : "#/";
}

/** The list as this tab last showed it, with its filter and page. */
export function lastListHref(): string {
  return recall("tab", "list") ?? listHref();
}

export function runHref(runId: string, token?: string): string {
  return `#/runs/${runId}${token ? `?${new URLSearchParams({ token })}` : ""}`;
}
