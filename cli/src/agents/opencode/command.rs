//! OpenCode's command line.

use std::ffi::OsString;

use anyhow::Context;
use serde_json::{Map, Value, json};

use crate::{
    agents::wiring::{CALL_SECONDS, MCP_TOKEN, SERVER, Wiring},
    process::CommandLine,
};

pub const PROGRAM: &str = "opencode";
/// OpenCode has no flag for an MCP server, so the relay is added to the settings in this variable.
const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

pub fn command_line(
    wiring: &Wiring,
    args: &[OsString],
    resume: Option<&str>,
) -> anyhow::Result<CommandLine> {
    let given = (wiring.inherited)(CONFIG).unwrap_or_else(|| "{}".to_owned());
    let mut config: Map<String, Value> =
        serde_json::from_str(&given).with_context(|| format!("{CONFIG} is not a JSON object"))?;
    let servers = config.entry("mcp").or_insert(json!({})).as_object_mut();
    let servers = servers.with_context(|| format!("`mcp` in {CONFIG} is not an object"))?;
    let server = json!({
        "type": "remote",
        "url": wiring.relay_url,
        "oauth": false,
        "headers": {"Authorization": format!("Bearer {{env:{MCP_TOKEN}}}")},
        "timeout": CALL_SECONDS * 1000,
    });
    servers.insert(SERVER.to_owned(), server);
    Ok(CommandLine::new(PROGRAM)
        .with_args(["run", "--format", "json"])
        .with_args(args)
        .with_args(resume.into_iter().flat_map(|id| ["--session", id]))
        .with_variable(CONFIG, Value::from(config).to_string()))
}
