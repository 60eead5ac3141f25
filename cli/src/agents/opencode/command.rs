//! OpenCode's two command lines.

use std::ffi::OsString;

use anyhow::Context;
use serde_json::{Map, Value, json};

use super::arguments;
use crate::{
    agents::{
        acp,
        two_way::{Start, TwoWay},
        wiring::{CALL_SECONDS, MCP_TOKEN, SERVER, Wiring},
    },
    process::{CommandLine, GivenFile},
};

pub const PROGRAM: &str = "opencode";
/// OpenCode has no flag for an MCP server, so the relay is added to the settings in this variable.
const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const PLUGIN: GivenFile = GivenFile {
    variable: "RUNWARDEN_OPENCODE_PLUGIN",
    name: "runwarden.ts",
    text: include_str!("plugin.ts"),
};
/// With any plugin, OpenCode first waits for npm to fetch a package that ours does not need. Where
/// no registry can be reached, npm's own limits would make that take minutes.
const NPM_LIMITS: [(&str, &str); 2] = [
    ("npm_config_fetch_retries", "0"),
    ("npm_config_fetch_timeout", "10000"),
];
/// Names the variables that the plugin removes at the first prompt.
const UNSET: &str = "RUNWARDEN_OPENCODE_UNSET";

pub fn two_way(start: &Start<'_>) -> anyhow::Result<(CommandLine, Box<dyn TwoWay>)> {
    let mut config = config(start.wiring)?;
    let plugins = config.entry("plugin").or_insert(json!([])).as_array_mut();
    let plugins = plugins.with_context(|| format!("`plugin` in {CONFIG} is not an array"))?;
    plugins.push(format!("{{env:{}}}", PLUGIN.variable).into());
    let (settings, args) = arguments::translate(start.args);
    let mut line = CommandLine::new(PROGRAM)
        .with_args(["acp"])
        .with_args(args)
        .with_variable(CONFIG, Value::from(config).to_string())
        .with_file(PLUGIN);
    let mut added = Vec::new();
    for (name, value) in NPM_LIMITS {
        if (start.wiring.inherited)(name).is_none() {
            line = line.with_variable(name, value.to_owned());
            added.push(name);
        }
    }
    let line = line.with_variable(UNSET, added.join(" "));
    Ok((line, acp::driver_with(start, settings)))
}

pub fn command_line(
    wiring: &Wiring,
    args: &[OsString],
    resume: Option<&str>,
) -> anyhow::Result<CommandLine> {
    Ok(CommandLine::new(PROGRAM)
        .with_args(["run", "--format", "json"])
        .with_args(args)
        .with_args(resume.into_iter().flat_map(|id| ["--session", id]))
        .with_variable(CONFIG, Value::from(config(wiring)?).to_string()))
}

/// The user's own settings, and the relay.
fn config(wiring: &Wiring) -> anyhow::Result<Map<String, Value>> {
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
    Ok(config)
}
