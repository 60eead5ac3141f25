//! Claude Code's command lines.

use std::ffi::OsString;

use serde_json::json;

use crate::{
    agents::{
        arguments::first_unknown_among,
        two_way::Start,
        wiring::{CALL_SECONDS, MCP_TOKEN, SERVER, Wiring},
    },
    process::CommandLine,
};

pub const PROGRAM: &str = "claude";

/// The user's flags that mean the same in two-way mode: those without a value, those with one, and
/// those with several.
const SWITCHES: &[&str] = &[
    "--allow-dangerously-skip-permissions",
    "--bare",
    "--continue",
    "-c",
    "--dangerously-skip-permissions",
    "--disable-slash-commands",
    "--exclude-dynamic-system-prompt-sections",
    "--fork-session",
    "--forward-subagent-text",
    "--no-session-persistence",
    "--restricted",
    "--safe-mode",
    "--strict-mcp-config",
    "--verbose",
];
const VALUED: &[&str] = &[
    "--agent",
    "--agents",
    "--append-system-prompt",
    "--append-system-prompt-file",
    "--autocompact",
    "--debug-file",
    "--effort",
    "--fallback-model",
    "--json-schema",
    "--max-budget-usd",
    "--max-turns",
    "--model",
    "--name",
    "-n",
    "--permission-mode",
    "--plugin-dir",
    "--resume",
    "-r",
    "--session-id",
    "--setting-sources",
    "--settings",
    "--system-prompt",
    "--system-prompt-file",
];
const LISTS: &[&str] = &[
    "--add-dir",
    "--allowedTools",
    "--allowed-tools",
    "--betas",
    "--disallowedTools",
    "--disallowed-tools",
    "--mcp-config",
    "--tools",
];

pub fn unknown_argument(args: &[OsString]) -> Option<String> {
    first_unknown_among(args, SWITCHES, VALUED, LISTS)
}

/// The one-way command line, and what makes it listen on stdin.
pub fn two_way_line(start: &Start<'_>) -> CommandLine {
    command_line(start.wiring, start.args, start.resume)
        .with_args(["--input-format", "stream-json", "--replay-user-messages"])
        .with_args(["--permission-prompt-tool", "stdio"])
        // With this it says when it has nothing more to do, and its stdin can be closed.
        .with_variable("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS", "1".to_owned())
}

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
