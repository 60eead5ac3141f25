//! Codex's command line.

use std::ffi::OsString;

use crate::{
    agents::wiring::{CALL_SECONDS, MCP_TOKEN, SERVER, Wiring},
    process::CommandLine,
};

pub const PROGRAM: &str = "codex";

/// Runs it headless, with the relay's tools approved and no others.
pub fn command_line(wiring: &Wiring, args: &[OsString], resume: Option<&str>) -> CommandLine {
    let settings = [
        format!(r#"url="{}""#, wiring.relay_url),
        format!(r#"bearer_token_env_var="{MCP_TOKEN}""#),
        r#"default_tools_approval_mode="approve""#.to_owned(),
        "required=true".to_owned(),
        format!("startup_timeout_sec={CALL_SECONDS}"),
        format!("tool_timeout_sec={CALL_SECONDS}"),
    ];
    let as_option = |setting| ["-c".to_owned(), format!("mcp_servers.{SERVER}.{setting}")];
    CommandLine::new(PROGRAM)
        .with_args(["exec", "--json", "--skip-git-repo-check"])
        .with_args(settings.into_iter().flat_map(as_option))
        .with_args(args)
        .with_args(resume.into_iter().flat_map(|id| ["resume", id]))
        // The prompt is on stdin.
        .with_args(["-"])
}
