import { useCallback, useMemo } from "preact/hooks";
import type { Message } from "runwarden";
import type { Client } from "../../api/client.ts";
import type { Item } from "../../model/conversation/items.ts";
import { openingItems } from "../../model/conversation/messages.ts";
import { usePoll } from "../../ui/hooks.ts";

/** The opening messages never change, so they are read again only after a failure. */
const never = (): number => Infinity;

/** The messages that the run was created with, or a note that says why they are not shown. */
export function useOpening(client: Client, runId: string): Item[] {
  const load = useCallback(
    async (signal: AbortSignal): Promise<Message[]> => {
      const opening: Message[] = [];
      for (let cursor: string | undefined; ; ) {
        const page = await client.run(runId).messages({ cursor, signal });
        const more = page.messages.filter(({ state }) => state === "opening");
        opening.push(...more);
        // The later messages follow the opening ones, and the log has those.
        if (!page.cursor || more.length < page.messages.length) return opening;
        cursor = page.cursor;
      }
    },
    [client, runId],
  );
  const { value, error } = usePoll(load, never);

  return useMemo(() => {
    if (value?.length) return openingItems(value);
    if (error) return [note("warning", "The prompt cannot be read", error.message)];
    if (!value || client.role === "app") return [];
    return [note("note", "Prompt", "None is shared with this link.")];
  }, [client, value, error?.message]);
}

function note(kind: "warning" | "note", title: string, text: string): Item {
  return { id: "opening", kind, title, text, depth: 0 };
}
