const NAMES = ["status", "warned", "waiting", "phase", "threadId", "owner", "q", "cursor"] as const;

/** The page's address: the parameters of `GET /runs`, and `q` for a search. */
export type Filter = { [name in (typeof NAMES)[number]]?: string };

/** Leaves out empty parameters, which the coordinator would refuse. It checks the others. */
export function readFilter(query: URLSearchParams): Filter {
  const given = NAMES.filter((name) => query.get(name));
  return Object.fromEntries(given.map((name) => [name, query.get(name)]));
}
