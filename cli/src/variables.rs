//! The environment variables that this program reads.

use std::time::Duration;

pub const URL: &str = "RUNWARDEN_URL";
pub const API_KEY: &str = "RUNWARDEN_API_KEY";
pub const RUN_ID: &str = "RUNWARDEN_RUN_ID";
pub const AGENT_TOKEN: &str = "RUNWARDEN_AGENT_TOKEN";
pub const BRIDGE_TOKEN: &str = "RUNWARDEN_BRIDGE_TOKEN";
pub const RUNNER_SECRET: &str = "RUNNER_SECRET";
/// The variables that no child process inherits, since they give access to the coordinator.
pub const WITHHELD: [&str; 6] = [
    URL,
    API_KEY,
    RUN_ID,
    AGENT_TOKEN,
    BRIDGE_TOKEN,
    RUNNER_SECRET,
];
pub const METADATA: &str = "RUNWARDEN_METADATA";
pub const OUTCOME: &str = "RUNWARDEN_OUTCOME";

/// The code of the warning about a bad value.
pub const INVALID: &str = "variable.invalid";

pub const SETUP_TIMEOUT: Seconds = Seconds::new("SETUP_TIMEOUT_SECONDS", 300);
pub const MCP_INSTALL_TIMEOUT: Seconds = Seconds::new("MCP_PACKAGE_INSTALL_TIMEOUT_SECONDS", 180);
pub const START_TIMEOUT: Seconds = Seconds::new("START_TIMEOUT_SECONDS", 120);
pub const PORT_TIMEOUT: Seconds = Seconds::new("SIDECAR_TIMEOUT_SECONDS", 5);
pub const INACTIVITY_TIMEOUT: Seconds = Seconds::new("SSE_INACTIVITY_TIMEOUT_SECONDS", 120);

/// A variable's value, trimmed. One that is empty counts as unset.
pub fn text(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    Some(value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// A variable that holds a limit in whole seconds.
#[derive(Clone, Copy)]
pub struct Seconds {
    pub name: &'static str,
    default: u32,
}

impl Seconds {
    const fn new(name: &'static str, default: u32) -> Self {
        Self { name, default }
    }

    /// The limit, and a warning if the value was bad and the default is used.
    pub fn read(self) -> (Duration, Option<String>) {
        self.parse(text(self.name).as_deref())
    }

    fn parse(self, value: Option<&str>) -> (Duration, Option<String>) {
        let Self { name, default } = self;
        let (seconds, warning) = match value.map(|value| (value, value.parse::<u32>())) {
            None => (default, None),
            Some((_, Ok(seconds @ 1..))) => (seconds, None),
            Some((value, _)) => {
                let why = "is not a positive number of whole seconds";
                let warning = format!("{name}={value:?} {why}; using {default}");
                (default, Some(warning))
            }
        };
        (Duration::from_secs(seconds.into()), warning)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unset_variables_give_the_documented_limits() {
        for (variable, seconds) in [
            (SETUP_TIMEOUT, 300),
            (MCP_INSTALL_TIMEOUT, 180),
            (START_TIMEOUT, 120),
            (PORT_TIMEOUT, 5),
            (INACTIVITY_TIMEOUT, 120),
        ] {
            assert_eq!(variable.parse(None), (Duration::from_secs(seconds), None));
        }
    }

    #[test]
    fn a_bad_value_never_turns_a_limit_off() {
        for value in ["0", "-1", "1.5", "5m", "none", "99999999999999999999"] {
            let (limit, warning) = SETUP_TIMEOUT.parse(Some(value));
            assert_eq!(limit, Duration::from_secs(300), "{value}");
            assert!(warning.unwrap().contains("SETUP_TIMEOUT_SECONDS"));
        }
    }
}
