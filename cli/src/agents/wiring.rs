//! What an agent CLI's command line needs in order to reach the relay.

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
    /// Looks up a variable that the agent would inherit.
    pub inherited: fn(&str) -> Option<String>,
}
