use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::Limit;

/// One of the limits in a run's `timeouts`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Timeout {
    /// Leaving the queue until first contact.
    Connect,
    /// No activity, with nothing open.
    Stall,
    /// No activity, with a tool call or step open. Never less than `stall`.
    Tool,
    /// No contact of any kind, once the agent has sent a heartbeat.
    Heartbeat,
    /// Leaving the queue until the end.
    Run,
    /// One host tool executing.
    HostTool,
    /// One call waiting for approval or for the app's answer.
    Answer,
    /// A warning until the failure.
    Warning,
    /// What a stopped agent gets between SIGTERM and SIGKILL.
    Grace,
    /// No contact after the end, until the bridge closes.
    Linger,
    /// The end, until an agent that hands in files is no longer waited for.
    Collect,
}

impl Timeout {
    pub(crate) const ALL: [Self; 11] = [
        Self::Connect,
        Self::Stall,
        Self::Tool,
        Self::Heartbeat,
        Self::Run,
        Self::HostTool,
        Self::Answer,
        Self::Warning,
        Self::Grace,
        Self::Linger,
        Self::Collect,
    ];

    /// Its key in `timeouts`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Connect => "connect",
            Self::Stall => "stall",
            Self::Tool => "tool",
            Self::Heartbeat => "heartbeat",
            Self::Run => "run",
            Self::HostTool => "hostTool",
            Self::Answer => "answer",
            Self::Warning => "warning",
            Self::Grace => "grace",
            Self::Linger => "linger",
            Self::Collect => "collect",
        }
    }

    fn default_limit(self) -> Limit {
        Limit::After(Duration::from_secs(match self {
            Self::Connect | Self::Stall | Self::Collect => 5 * 60,
            Self::Tool | Self::Linger => 3600,
            Self::Heartbeat => 90,
            Self::Run => return Limit::Never,
            Self::HostTool => 10 * 60,
            Self::Answer => 24 * 3600,
            Self::Warning => 2 * 60,
            Self::Grace => 30,
        }))
    }
}

/// By way of text, so that an error in a limit's value can name its key.
impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::ALL
            .into_iter()
            .find(|timeout| timeout.name() == name)
            .ok_or_else(|| {
                let names = Self::ALL.map(Self::name).join("`, `");
                D::Error::custom(format_args!(
                    "unknown limit `{name}`, expected one of `{names}`"
                ))
            })
    }
}

/// Limits to set in a request. An absent key is left alone, and `null` inherits the app's value.
pub type TimeoutChanges = BTreeMap<Timeout, Option<Limit>>;

/// The effective value of every limit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timeouts(
    // Keyed by name so that a client keeps working when a later coordinator adds a limit.
    BTreeMap<std::borrow::Cow<'static, str>, Limit>,
);

impl Timeouts {
    /// The value of one limit.
    pub fn get(&self, timeout: Timeout) -> Limit {
        let limit = self.0.get(timeout.name()).copied();
        limit.unwrap_or_else(|| timeout.default_limit())
    }

    /// A limit as it applies: `tool` is never less than `stall`.
    pub fn in_effect(&self, timeout: Timeout) -> Limit {
        match timeout {
            Timeout::Tool => self.get(Timeout::Tool).max(self.get(Timeout::Stall)),
            other => self.get(other),
        }
    }

    pub(crate) fn new(limits: [(Timeout, Limit); Timeout::ALL.len()]) -> Self {
        let mut named = BTreeMap::new();
        named.extend(limits.map(|(timeout, limit)| (timeout.name().into(), limit)));
        Self(named)
    }
}

impl Default for Timeouts {
    fn default() -> Self {
        Self::new(Timeout::ALL.map(|timeout| (timeout, timeout.default_limit())))
    }
}

#[cfg(feature = "schema")]
pub(crate) use schema::Changes;

#[cfg(feature = "schema")]
mod schema {
    use std::borrow::Cow;

    use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
    use serde_json::Value;

    use super::{Limit, Timeout, Timeouts};

    /// Stands for [`super::TimeoutChanges`], whose derived schema would not name its keys.
    pub(crate) struct Changes;

    impl JsonSchema for Changes {
        fn schema_name() -> Cow<'static, str> {
            "TimeoutChanges".into()
        }

        fn json_schema(generator: &mut SchemaGenerator) -> Schema {
            json_schema!({
                "description": "Limits to set. `null` inherits the app's value. \
                    `warning`, `grace`, `linger` and `collect` cannot be \"none\".",
                "type": "object",
                "properties": for_each_limit(&generator.subschema_for::<Option<Limit>>()),
                "additionalProperties": false,
            })
        }
    }

    impl JsonSchema for Timeouts {
        fn schema_name() -> Cow<'static, str> {
            "Timeouts".into()
        }

        fn json_schema(generator: &mut SchemaGenerator) -> Schema {
            json_schema!({
                "description": "The effective value of every limit.",
                "type": "object",
                "properties": for_each_limit(&generator.subschema_for::<Limit>()),
                "required": Timeout::ALL.map(Timeout::name),
            })
        }
    }

    fn for_each_limit(schema: &Schema) -> Value {
        let property = |timeout: Timeout| (timeout.name(), schema.as_value().clone());
        Timeout::ALL.into_iter().map(property).collect()
    }
}

/// What an expired `stall` or `tool` clock does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnStall {
    /// Fails the run and asks the agent to stop.
    #[default]
    Stop,
    /// Fails the run and lets the agent finish.
    Detach,
    /// Warns once per silence and never fails the run.
    Warn,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}
