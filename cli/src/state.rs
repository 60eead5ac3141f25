//! The names of the folders inside the state folder, which `--dir` chooses.

/// One spool for each supervisor, under the name of its instance.
pub const SPOOLS: &str = "spool";
/// The logs of background commands, in one folder for each supervisor.
pub const LOGS: &str = "logs";
/// The notes on commands with `keep = true`.
pub const KEPT: &str = "kept";
/// The notes on each thread's checkpoints.
pub const CHECKPOINTS: &str = "checkpoints";
/// The diff's baselines, for retries.
pub const BASELINES: &str = "baselines";
/// What stale working folders held before a checkpoint was restored into them.
pub const STALE: &str = "stale";
/// Under `serve`, each thread's working folder.
pub const THREADS: &str = "threads";
/// Under `serve`, the locks that live supervisors hold.
pub const RUNS: &str = "runs";
