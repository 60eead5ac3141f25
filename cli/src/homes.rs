//! Where the agent CLIs keep their own files.

use std::{ffi::OsString, path::PathBuf};

#[derive(Clone)]
pub struct Homes {
    user: PathBuf,
    pub claude: PathBuf,
    pub codex: PathBuf,
    pub gemini: PathBuf,
    opencode: PathBuf,
}

impl Homes {
    /// The agent inherits the supervisor's environment, so this finds what the agent finds.
    pub fn from_environment() -> Self {
        let user = std::env::home_dir().unwrap_or_else(|| "/".into());
        Self::new(user, |name| std::env::var_os(name))
    }

    pub fn new(user: PathBuf, variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let chosen = |name: &str, default: &str| {
            let value = variable(name).filter(|value| !value.is_empty());
            value.map_or_else(|| user.join(default), PathBuf::from)
        };
        Self {
            claude: chosen("CLAUDE_CONFIG_DIR", ".claude"),
            codex: chosen("CODEX_HOME", ".codex"),
            gemini: chosen("GEMINI_CLI_HOME", "").join(".gemini"),
            opencode: chosen("XDG_DATA_HOME", ".local/share").join("opencode"),
            user,
        }
    }

    /// The paths that hold credentials, or the conversations of other threads.
    pub fn private_paths(&self) -> [PathBuf; 5] {
        [
            self.user.join(".claude.json"),
            self.claude.clone(),
            self.codex.clone(),
            self.gemini.clone(),
            self.opencode.clone(),
        ]
    }
}
