//! The agents that depart from the protocol in ways that matter here.

use std::borrow::Cow;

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

    /// OpenCode takes `/etc/hosts is wrong` for a command, and drops it without a word. Gemini runs
    /// `/memory` or `$memory` instead of asking the model.
    pub fn escape(self, text: &str) -> Cow<'_, str> {
        let marks: &[char] = match self {
            Self::Opencode => &['/'],
            Self::Gemini => &['/', '$'],
            Self::Copilot | Self::Other => &[],
        };
        if text.trim_start().starts_with(marks) {
            format!("user: {text}").into()
        } else {
            text.into()
        }
    }
}
