//! Gemini CLI's command line. It speaks the Agent Client Protocol.

use super::{
    acp,
    two_way::{Start, TwoWay},
};
use crate::process::CommandLine;

pub const PROGRAM: &str = "gemini";
/// In a folder that it does not trust, Gemini silently uses no MCP server and ignores `--yolo`.
/// Starting it there is the user's choice, so the folder is trusted unless this variable says no.
const TRUST: &str = "GEMINI_CLI_TRUST_WORKSPACE";

/// Gemini's limit of ten minutes on a host tool's call stays. The protocol's entry for the relay
/// cannot raise it, and the only settings file that can be named must belong to root.
pub fn two_way(start: &Start<'_>) -> anyhow::Result<(CommandLine, Box<dyn TwoWay>)> {
    let trust = (start.wiring.inherited)(TRUST).unwrap_or_else(|| "true".to_owned());
    let line = CommandLine::new(PROGRAM)
        .with_args(["--acp"])
        .with_args(start.args)
        .with_variable(TRUST, trust);
    Ok((line, acp::driver(start)))
}
