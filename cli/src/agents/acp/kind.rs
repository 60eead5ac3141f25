//! The agents that depart from the protocol in ways that matter here.

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    Copilot,
    Gemini,
    Opencode,
    #[default]
    Other,
}

impl Kind {
    /// `name` is what the agent calls itself, so that `--format acp -- gemini --acp` is known too.
    pub fn named(name: &str) -> Self {
        match &*name.to_ascii_lowercase() {
            "gemini-cli" => Self::Gemini,
            "opencode" => Self::Opencode,
            name if name.contains("copilot") => Self::Copilot,
            _ => Self::Other,
        }
    }

    pub fn command_marks(self) -> &'static [char] {
        match self {
            Self::Gemini => &['/', '$'],
            Self::Copilot | Self::Opencode | Self::Other => &['/'],
        }
    }

    /// OpenCode takes `/etc/hosts is wrong` for a command, and drops it without a word. Gemini runs
    /// `/memory` or `$memory` instead of asking the model.
    pub fn may_open_with_command(self) -> bool {
        !matches!(self, Self::Gemini | Self::Opencode)
    }
}
