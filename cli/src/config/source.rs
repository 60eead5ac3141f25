//! Reads a config file, and says where it is wrong.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::{Command, Config};

/// A config file as it was when it was read.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub(super) path: PathBuf,
    pub(super) text: String,
}

impl Source {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let path = std::path::absolute(path)?;
        Ok(Self { path, text })
    }

    pub fn parse(&self) -> anyhow::Result<Config> {
        let path = self.path.display();
        // In a script of several lines, the shell would take a carriage return for part of a word.
        let text = self.text.replace("\r\n", "\n");
        let mut config: Config = toml::from_str(&text).map_err(|error| {
            let (index, why) = wrong_brackets(&text).unwrap_or_else(|| {
                let before = text.bytes().take(error.span().map_or(0, |span| span.start));
                let index = before.filter(|byte| *byte == b'\n').count();
                let line = text.lines().nth(index).unwrap_or_default();
                (index, advice(line, error.message()))
            });
            anyhow!("{path}, line {}: {why}", index + 1)
        })?;
        for Command {
            run,
            keep,
            background,
            ..
        } in &config.commands
        {
            ensure!(
                *background || !keep,
                "{path}: the command {run:?} has `keep`, which needs `background = true`"
            );
        }
        config.path = Some(self.path.clone());
        Ok(config)
    }
}

/// Finds a table header with the wrong number of brackets, which the TOML parser explains badly.
/// Returns the index of its line, and what to write instead.
fn wrong_brackets(text: &str) -> Option<(usize, &'static str)> {
    text.lines()
        .enumerate()
        .find_map(|(index, line)| match line.trim() {
            "[command]" => Some((index, "write [[command]], since there may be several")),
            "[[agent]]" => Some((index, "write [agent], since there is only one")),
            _ => None,
        })
}

/// Says what to write instead of `line`, where the TOML parser's `message` does not.
fn advice<'a>(line: &str, message: &'a str) -> &'a str {
    let key = line.split('=').next().unwrap_or_default().trim();
    let is_of_file = [
        "setup",
        "mcp_packages",
        "start",
        "finish",
        "artifacts",
        "diff",
        "checkpoint",
    ]
    .contains(&key);
    if is_of_file && message.starts_with("unknown field") {
        "this key goes above the first table, since a key below [agent] or [[command]] is a part of it"
    } else if key == "artifacts" && message.ends_with("expected a sequence") {
        r#"write a list, such as artifacts = ["out/*"]"#
    } else {
        message
    }
}
