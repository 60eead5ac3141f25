// Which API key this tab uses, kept in step with the browser's other tabs.
//
// A sign-out is broadcast, and also leaves a mark on the device. A key that is kept for one tab
// counts only with the mark that stood when it was entered. So a sign-out also reaches a tab that
// was asleep, closed or on another site at the time.
import { useEffect, useState } from "preact/hooks";
import { recall, remember, type Scope } from "./storage.ts";

export interface Session {
  /** It is absent while signed out, and empty for a coordinator that needs no key. */
  key?: string;
  /** Why the tab was signed out, unless that was asked for in this tab. */
  endedBy?: "refusal" | "another tab";
}

const otherTabs = new BroadcastChannel("runwarden.v1.signOut");
const listeners = new Set<(session: Session) => void>();
let mark = recall("device", "lastSignOut");
let session: Session = { key: storedKey() };

function storedKey(): string | undefined {
  if (recall("tab", "lastSignOut") !== mark) remember("tab", "key", undefined);
  return recall("tab", "key") ?? recall("device", "key");
}

function change(next: Session): void {
  session = next;
  for (const listener of listeners) listener(session);
}

function endHere(endedBy?: Session["endedBy"]): void {
  remember("tab", "key", undefined);
  remember("tab", "list", undefined);
  if (session.key) change({ endedBy });
}

/** Follows a sign-out, or a sign-in for the whole device, that happened in another tab. */
function catchUp(): void {
  const latest = recall("device", "lastSignOut");
  if (latest !== mark) endHere("another tab");
  mark = latest;
  const key = storedKey();
  if (key && session.key === undefined) change({ key });
}

otherTabs.addEventListener("message", () => endHere("another tab"));
addEventListener("storage", catchUp);
addEventListener("pageshow", catchUp);
document.addEventListener("visibilitychange", catchUp);

export function signIn(key: string, scope: Scope): void {
  remember("tab", "lastSignOut", mark);
  remember(scope, "key", key);
  change({ key });
}

export function enterWithoutKey(): void {
  change({ key: "" });
}

export function signOut(): void {
  remember("device", "key", undefined);
  remember("device", "lastSignOut", String(Math.random()));
  mark = recall("device", "lastSignOut");
  otherTabs.postMessage(null);
  endHere();
}

/** Forgets this key alone. Another tab may have stored a newer one, which is then used. */
export function dropRefused(key: string): void {
  for (const scope of ["tab", "device"] as const) {
    if (recall(scope, "key") === key) remember(scope, "key", undefined);
  }
  if (session.key === key) change({ key: storedKey(), endedBy: key ? "refusal" : undefined });
}

export function useSession(): Session {
  const [current, setCurrent] = useState(session);
  useEffect(() => {
    listeners.add(setCurrent);
    setCurrent(session);
    return () => void listeners.delete(setCurrent);
  }, []);
  return current;
}
