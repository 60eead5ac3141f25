import type { JSX } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { asApiError, type Client } from "../api/client.ts";
import { listHref, runHref } from "../browser/route.ts";
import { useSearchInput } from "../ui/use-search-input.ts";
import { readWanted } from "./reference.ts";

/** After this long the run's page is opened anyway, since it can say what is wrong. */
const LOOKUP_LIMIT = 3000;

async function isUnknown(client: Client, runId: string): Promise<boolean> {
  try {
    await client.run(runId).record({ signal: AbortSignal.timeout(LOOKUP_LIMIT) });
    return false;
  } catch (error) {
    return asApiError(error).status === 404;
  }
}

/** The input is uncontrolled, so that a refresh of the list does not replace half-typed text. */
export function SearchBox({ client, text }: { client: Client; text: string }): JSX.Element {
  const input = useSearchInput();
  useLayoutEffect(() => {
    if (input.current) input.current.value = text;
  }, [text]);

  async function submit(event: SubmitEvent): Promise<void> {
    event.preventDefault();
    const box = input.current;
    if (!box) return;
    const wanted = readWanted(box.value);
    if ("error" in wanted) {
      box.setCustomValidity(wanted.error);
      box.reportValidity();
    } else if ("text" in wanted) {
      location.hash = listHref({ q: wanted.text });
    } else if (wanted.orText && (await isUnknown(client, wanted.runId))) {
      if (box.isConnected) location.hash = listHref({ q: wanted.orText });
    } else if (box.isConnected) {
      location.hash = runHref(wanted.runId);
    }
  }

  function edited(box: HTMLInputElement): void {
    box.setCustomValidity("");
    if (text && !box.value) location.hash = listHref();
  }

  // Autocomplete and spell checks are off, so that the browser neither keeps nor sends a token.
  return (
    <search class="find-run">
      <form onSubmit={submit}>
        <input
          ref={input}
          type="search"
          aria-label="Search runs"
          aria-keyshortcuts="/"
          placeholder="Id, link, title, thread or owner"
          autocomplete="off"
          autocapitalize="off"
          spellcheck={false}
          onInput={(event) => edited(event.currentTarget)}
        />
        <kbd>/</kbd>
      </form>
    </search>
  );
}
