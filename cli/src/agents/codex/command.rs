//! Codex's two command lines.

use std::ffi::OsString;

use clap::{Parser, error::ContextKind};

use crate::{
    agents::wiring::{CALL_SECONDS, MCP_TOKEN, SERVER, Wiring},
    process::CommandLine,
};

pub const PROGRAM: &str = "codex";

/// The arguments of `codex exec` that can be given the same meaning under `codex app-server`.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
pub struct Arguments {
    #[arg(short, long, allow_hyphen_values = true)]
    config: Vec<String>,
    #[arg(long)]
    enable: Vec<String>,
    #[arg(long)]
    disable: Vec<String>,
    #[arg(long)]
    strict_config: bool,
    #[arg(short, long)]
    pub model: Option<String>,
    #[arg(short, long, value_parser = ["read-only", "workspace-write", "danger-full-access"])]
    pub sandbox: Option<String>,
    #[arg(long = "dangerously-bypass-approvals-and-sandbox", alias = "yolo")]
    pub is_unrestricted: bool,
    /// The app server never makes this check.
    #[arg(long)]
    skip_git_repo_check: bool,
}

/// The first argument that only `codex exec` can take. Values are left out, as they may be secret.
pub fn unknown_argument(args: &[OsString]) -> Option<String> {
    let error = Arguments::try_parse_from(args).err()?;
    let argument = error.get(ContextKind::InvalidArg).map(ToString::to_string);
    let flag = argument.as_deref().filter(|text| text.starts_with('-'));
    let name = flag.and_then(|flag| flag.split([' ', '=']).next());
    Some(name.unwrap_or("an argument that is no flag").to_owned())
}

/// Runs it headless, with the relay's tools approved and no others.
pub fn command_line(wiring: &Wiring, args: &[OsString], resume: Option<&str>) -> CommandLine {
    let names_folder = |arg: &OsString| {
        let arg = arg.to_string_lossy();
        arg.starts_with("-C") || arg.starts_with("--cd")
    };
    // Otherwise a resumed conversation works where it was started, which a new sandbox may not have.
    let needs_folder = resume.is_some() && !args.iter().any(names_folder);
    CommandLine::new(PROGRAM)
        .with_args(["exec", "--json", "--skip-git-repo-check"])
        .with_args(
            needs_folder
                .then_some(["--cd", &wiring.folder])
                .into_iter()
                .flatten(),
        )
        .with_args(relay_options(wiring))
        .with_args(args)
        .with_args(resume.into_iter().flat_map(|id| ["resume", id]))
        // The prompt is on stdin.
        .with_args(["-"])
}

/// Runs the app server. The model and the sandbox are not here, but in the thread's settings.
pub fn server_line(wiring: &Wiring, arguments: &Arguments, will_log_in: bool) -> CommandLine {
    let repeated = [
        ("--config", &arguments.config),
        ("--enable", &arguments.enable),
        ("--disable", &arguments.disable),
    ];
    let options = repeated
        .into_iter()
        .flat_map(|(flag, values)| values.iter().map(move |value| format!("{flag}={value}")));
    // Otherwise logging in would write the key over the user's own stored login.
    let in_memory = r#"--config=cli_auth_credentials_store="ephemeral""#;
    CommandLine::new(PROGRAM)
        .with_args(["app-server"])
        .with_args(relay_options(wiring))
        .with_args(options)
        .with_args(arguments.strict_config.then_some("--strict-config"))
        .with_args(will_log_in.then_some(in_memory))
        // The app server colours its stderr even in a pipe, which would hide the refusals there.
        .with_variable("NO_COLOR", "1".to_owned())
}

fn relay_options(wiring: &Wiring) -> impl Iterator<Item = String> {
    let settings = [
        format!(r#"url="{}""#, wiring.relay_url),
        format!(r#"bearer_token_env_var="{MCP_TOKEN}""#),
        r#"default_tools_approval_mode="approve""#.to_owned(),
        "required=true".to_owned(),
        format!("startup_timeout_sec={CALL_SECONDS}"),
        format!("tool_timeout_sec={CALL_SECONDS}"),
    ];
    let as_option = |setting| ["-c".to_owned(), format!("mcp_servers.{SERVER}.{setting}")];
    settings.into_iter().flat_map(as_option)
}
