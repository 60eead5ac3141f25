import type { ErrorReply } from "./wire.ts";

/** A request that the coordinator refused, or that got no usable reply. */
export class RunwardenError extends Error {
  override readonly name = "RunwardenError";
  /** The HTTP status, or 0 if no reply came. */
  readonly status: number;
  /** One of the API's error codes, or the client's own `unreachable` or `unexpected_reply`. */
  readonly code: string;
  /** With `offset_gap`: the offset to send from. */
  readonly offset?: number;
  /** With `ended`: the run that took this one's place. */
  readonly retriedAs?: string;
  /** The wait that the reply's `Retry-After` asked for. */
  readonly retryAfterMs?: number;

  constructor(
    status: number,
    reply: ErrorReply,
    options: { cause?: unknown; retryAfterMs?: number } = {},
  ) {
    super(reply.error, options);
    this.status = status;
    this.code = reply.code;
    this.offset = reply.offset;
    this.retriedAs = reply.retriedAs;
    this.retryAfterMs = options.retryAfterMs;
  }

  /** Whether the same request may succeed later. */
  get transient(): boolean {
    return [0, 408, 429].includes(this.status) || this.status >= 500;
  }
}

export function unreachable(reason: string, cause?: unknown): RunwardenError {
  const error = `The coordinator cannot be reached: ${reason}`;
  return new RunwardenError(0, { code: "unreachable", error }, { cause });
}

/** For an error of `fetch` or of a body's reader. Node puts the real reason in its `cause`. */
export function networkError(cause: unknown): RunwardenError {
  if (cause instanceof RunwardenError) return cause;
  const inner = cause instanceof Error && cause.cause instanceof Error ? cause.cause : cause;
  return unreachable((inner instanceof Error && inner.message) || String(cause), cause);
}

export function unexpectedReply(
  status: number,
  what: string,
  retryAfterMs?: number,
): RunwardenError {
  const error = `An unexpected reply came: ${what}.`;
  return new RunwardenError(status, { code: "unexpected_reply", error }, { retryAfterMs });
}

/** Refuses what cannot be sent, in the way that the coordinator refuses a bad request. */
export function invalidRequest(error: string): RunwardenError {
  return new RunwardenError(400, { code: "invalid_request", error });
}
