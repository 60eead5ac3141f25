import type { ComponentChildren, JSX } from "preact";
import { recall, remember } from "../browser/storage.ts";
import { Icon } from "./icon.tsx";

const { dataset } = document.documentElement;
dataset.theme = recall("device", "theme") ?? "system";

/**
 * Switches between light and dark. Switching back to the system's theme makes the page follow the
 * system again.
 */
function switchTheme(): void {
  const opposite = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  dataset.theme = dataset.theme === opposite ? "system" : opposite;
  remember("device", "theme", dataset.theme);
}

interface Props {
  /** Where the name "Runwarden" leads, if it is a link. */
  home?: string;
  extra?: JSX.Element;
  children: ComponentChildren;
}

export function Frame({ home, extra, children }: Props): JSX.Element {
  return (
    <>
      <header class="top">
        <a class="brand" href={home}>
          <img src="icon.svg" alt="" width="24" height="24" />
          Runwarden
        </a>
        {extra}
        <button type="button" class="ghost" aria-label="Switch theme" onClick={switchTheme}>
          <Icon name="theme" />
        </button>
      </header>
      <main tabIndex={-1}>{children}</main>
    </>
  );
}
