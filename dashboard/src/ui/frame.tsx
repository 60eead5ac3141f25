import type { ComponentChildren, JSX } from "preact";
import { listHref } from "../route.ts";
import { recall, remember } from "../storage.ts";
import { Icon } from "./icon.tsx";

const { dataset } = document.documentElement;
dataset.theme = recall("theme") ?? "system";

/** Switches to the other theme. Arriving at the system's, it follows the system again. */
function switchTheme(): void {
  const opposite = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  dataset.theme = dataset.theme === opposite ? "system" : opposite;
  remember("theme", dataset.theme);
}

interface Props {
  /** Whether the name leads to the list. */
  home?: boolean;
  extra?: JSX.Element;
  children: ComponentChildren;
}

export function Frame({ home, extra, children }: Props): JSX.Element {
  return (
    <>
      <header class="top">
        <a class="brand" href={home ? listHref() : undefined}>
          <img src="icon.svg" alt="" width="24" height="24" />
          Runwarden
        </a>
        {extra}
        <button type="button" class="ghost" aria-label="Switch theme" onClick={switchTheme}>
          <Icon name="theme" />
        </button>
      </header>
      <main>{children}</main>
    </>
  );
}
