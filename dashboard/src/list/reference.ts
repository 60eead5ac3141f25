// Reads what people type or paste into the search box. It accepts the ids that the CLI does.

export type Wanted =
  /** `orText` is set where a thread or an owner could have that name too, as a commit's hash can. */
  | { runId: string; orText?: string }
  /** It is empty if nothing was typed. It never holds a link's token. */
  | { text: string }
  | { error: string };

const SURROUNDING = /[\s"'`“”‘’<>(),:;.\u200b]/;

/** Removes the spaces, quotes and punctuation that come along when a name is copied from text. */
export function unquoted(text: string): string {
  const characters = [...text];
  const belongs = (character: string): boolean => !SURROUNDING.test(character);
  const start = characters.findIndex(belongs);
  return characters.slice(start, characters.findLastIndex(belongs) + 1).join("");
}

export function readWanted(typed: string): Wanted {
  const text = typed.trim();
  const bare = unquoted(text).toLowerCase();
  if (/^[\da-f]{40}$/.test(bare)) return { runId: `run_${bare}`, orText: text };
  const runId = /(?:^|\/|%2f)(run_[\da-f]{40})(?!\w)/.exec(bare)?.[1];
  if (runId) return { runId };
  // A search goes into the address and to the coordinator, which is no place for a token. A shell
  // may have put a backslash before the `=`, and a mail program may have encoded it.
  if (/token\\?(=|%3d)|\/(runs|_agent)\/run_/.test(bare)) {
    return { error: "This link does not hold a whole run id. Copy it again." };
  }
  return { text };
}
