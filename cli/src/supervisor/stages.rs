//! Turns a config file into the stages that run before the agent, and what is handed in after it.

use runwarden::protocol::Limit;

use super::machine::{Action, Background, Foreground, Handover, Port, Stage};
use crate::{
    config::{self, Config},
    events::clip,
    process::CommandLine,
    variables::{self, Seconds},
};

pub fn from_config(config: &Config) -> Vec<Stage> {
    let hook = |name: &'static str, command, variable: Seconds, warning_code| {
        let (limit, bad_variable) = variable.read();
        let foreground = Foreground {
            kind: name,
            command,
            limit: Limit::After(limit),
            setting: variable.name,
            warning_code,
        };
        Stage {
            title: name.to_owned(),
            action: Action::Foreground(foreground),
            port: None,
            bad_variable,
        }
    };
    let mut stages = Vec::new();
    if let Some(line) = &config.setup {
        stages.push(hook(
            "setup",
            CommandLine::shell(line),
            variables::SETUP_TIMEOUT,
            None,
        ));
    }
    if !config.mcp_packages.is_empty() {
        let npm = CommandLine::new("npm")
            .with_args(["install", "--global", "--no-audit", "--no-fund", "--"])
            .with_args(&config.mcp_packages);
        let warning_code = Some("mcp.packages_install");
        stages.push(hook(
            "mcp_packages",
            npm,
            variables::MCP_INSTALL_TIMEOUT,
            warning_code,
        ));
    }
    if let Some(line) = &config.start {
        stages.push(hook(
            "start",
            CommandLine::shell(line),
            variables::START_TIMEOUT,
            None,
        ));
    }
    let numbered = config.commands.iter().zip(1..);
    stages.extend(numbered.map(|(settings, number)| command(settings, number)));
    stages
}

/// `limit` is the run's `collect` limit.
pub fn handover(config: &Config, limit: Limit) -> Handover {
    Handover {
        finish: config.finish.clone(),
        has_patterns: !config.artifacts.is_empty(),
        diff: config.diff,
        checkpoint: config.checkpoint_interval(),
        limit,
    }
}

fn command(settings: &config::Command, number: usize) -> Stage {
    let title = format!("command {number}: {}", clip(settings.run.trim(), 200));
    let action = if settings.background {
        Action::Background(Background {
            number,
            title: title.clone(),
            line: settings.run.clone(),
            limit: settings.limit(),
            keep: settings.keep,
        })
    } else {
        Action::Foreground(Foreground {
            kind: "command",
            command: CommandLine::shell(&settings.run),
            limit: settings.limit(),
            setting: "its `timeout`",
            warning_code: None,
        })
    };
    let (limit, bad_variable) = variables::PORT_TIMEOUT.read();
    let port = settings.port.map(|number| Port {
        number: number.get(),
        limit,
    });
    Stage {
        title,
        action,
        bad_variable: bad_variable.filter(|_| port.is_some()),
        port,
    }
}
