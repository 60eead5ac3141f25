//! Claude Code's command line.

use std::ffi::OsString;

use serde_json::json;

use crate::{
    agents::wiring::{CALL_SECONDS, MCP_TOKEN, SERVER, Wiring},
    process::CommandLine,
};

pub const PROGRAM: &str = "claude";

/// Runs it headless, with the relay's tools approved and no others.
pub fn command_line(wiring: &Wiring, args: &[OsString], resume: Option<&str>) -> CommandLine {
    let server = json!({
        "type": "http",
        "url": wiring.relay_url,
        "headers": {"Authorization": format!("Bearer ${{{MCP_TOKEN}}}")},
        "alwaysLoad": true,
        "timeout": CALL_SECONDS * 1000,
    });
    CommandLine::new(PROGRAM)
        .with_args([
            "--mcp-config",
            &json!({"mcpServers": {SERVER: server}}).to_string(),
        ])
        .with_args(["--allowedTools", &format!("mcp__{SERVER}")])
        .with_args(["-p", "--output-format", "stream-json", "--verbose"])
        // Without the second flag, only the hooks at the start of a session announce themselves.
        .with_args(["--include-partial-messages", "--include-hook-events"])
        .with_args(args)
        .with_args(resume.into_iter().flat_map(|id| ["--resume", id]))
}
