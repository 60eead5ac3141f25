//! What an agent must be told about its surroundings, such as how to reach the relay.

use super::permissions::Permissions;

/// The variables in which every agent finds the relay.
pub const MCP_URL: &str = "RUNWARDEN_MCP_URL";
pub const MCP_TOKEN: &str = "RUNWARDEN_MCP_TOKEN";
/// The relay's name among an agent's MCP servers.
pub const SERVER: &str = "runwarden";
/// Replaces an agent's own time limit on a call, since the coordinator has the real limits. It is 23
/// days, which a JavaScript timer can still hold.
pub const CALL_SECONDS: u64 = 2_000_000;

pub struct Wiring {
    /// The relay's URL. Command lines are public, so they name the token's variable and never hold
    /// its value.
    pub relay_url: String,
    /// For an agent that is told of the relay on its stdin.
    pub relay_token: String,
    /// The absolute path of the folder that the agent works in.
    pub folder: String,
    pub permissions: Permissions,
    pub host_tools: HostTools,
    /// Looks up a variable that the agent would inherit.
    pub inherited: fn(&str) -> Option<String>,
}

/// The names of the run's host tools, or `None` if the coordinator is too old to say.
#[derive(Clone, Default)]
pub struct HostTools(pub Option<Vec<String>>);

impl HostTools {
    /// Whether an agent may mean one of them by this name. Some agents write `_` for `.` or `-`.
    pub fn may_include(&self, name: &str) -> bool {
        let plain = |name: &str| name.replace(['.', '-'], "_");
        let names = self.0.as_ref();
        names.is_none_or(|names| names.iter().any(|known| plain(known) == plain(name)))
    }
}

#[cfg(test)]
impl Wiring {
    pub fn example() -> Self {
        Self {
            relay_url: "http://127.0.0.1:1/mcp".to_owned(),
            relay_token: "token".to_owned(),
            folder: "/work".to_owned(),
            permissions: Permissions::Deny,
            host_tools: HostTools(Some(vec!["publish".to_owned(), "db.read".to_owned()])),
            inherited: |_| None,
        }
    }
}
