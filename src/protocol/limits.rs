//! The coordinator's size and count limits.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Bytes in one event, or in a tool's arguments or result.
pub const EVENT_BYTES: usize = 4 * MIB;
/// Bytes in a request body or a link frame.
pub const BODY_BYTES: usize = 8 * MIB;
/// Bytes in the content of a message to a live agent.
pub const MESSAGE_BYTES: usize = 3 * MIB;
/// Bytes in a run's `metadata`.
pub const METADATA_BYTES: usize = 64 * KIB;
/// Bytes of a terminal event's `result` and `usage` that the record keeps.
pub const RESULT_BYTES: usize = 64 * KIB;
/// Bytes in a `threadId`, an `owner`, a `title`, an `Idempotency-Key` or a `Runwarden-Instance`.
pub const NAME_BYTES: usize = 256;
/// Levels of arrays and objects in any JSON.
pub const NESTING: usize = 128;
/// Tools of one run.
pub const TOOLS: usize = 256;
/// Unanswered calls of one run.
pub const UNANSWERED_CALLS: usize = 64;
/// Queued messages of one run.
pub const QUEUED_MESSAGES: usize = 100;
/// Open tails of one run.
pub const TAILS: usize = 1000;
/// Queued runs of one thread.
pub const QUEUED_RUNS: usize = 100;
/// The highest `nudges` or `retries`.
pub const ATTEMPTS: u32 = 100;
/// Bytes in the names and values of a run's `secrets`.
pub const SECRET_BYTES: usize = 64 * KIB;
/// Artifacts of one run.
pub const ARTIFACTS: usize = 1000;
/// Bytes in all of a run's artifacts.
pub const ARTIFACT_BYTES: u64 = 5 << 30;
/// Bytes in an artifact's name.
pub const ARTIFACT_NAME_BYTES: usize = KIB;
/// Bytes in one checkpoint.
pub const CHECKPOINT_BYTES: u64 = 2 << 30;
