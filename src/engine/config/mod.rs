//! The deployment's variables. A bad value falls back to its default, with a warning.

mod limits;
mod prices;
mod reader;
mod urls;

use std::collections::BTreeMap;

use limits::check_limit;
pub(crate) use limits::{Limits, OwnLimits, RescueLimits};
pub(crate) use prices::{Prices, TokenCounts};
use reader::Reader;
use urls::http_url;
pub(crate) use urls::origin_of;

use crate::{
    engine::text::quote,
    protocol::{
        Allowance, Json, Limit, OnLoop, OnStall, Settings, SigningSecret, Timeout, Timeouts,
        read_count,
    },
};

const DEFAULT_NUDGES: u32 = 2;
const DEFAULT_MAX_LOG_BYTES: u64 = 256 << 20;
/// Keeps a full log well inside an object's 10 GB, and `seq` inside the 32 bits of its row's key.
const LARGEST_LOG_BYTES: u64 = 8 << 30;

/// Where variables and bindings are looked up.
pub(crate) trait Environment {
    /// A variable or secret as text; one that holds JSON, as its JSON text.
    fn variable(&self, name: &str) -> Option<String>;
    fn has_service(&self, name: &str) -> bool;
    fn has_bucket(&self, name: &str) -> bool;
}

pub(crate) struct Config {
    pub auth: Auth,
    pub timeouts: Timeouts,
    pub on_stall: OnStall,
    pub nudges: u32,
    pub on_loop: OnLoop,
    pub budget_tokens: Option<f64>,
    pub budget_usd: Option<f64>,
    pub prices: Prices,
    pub retries: u32,
    /// Whether the `FILES` bucket is bound.
    pub has_files: bool,
    pub retention: Limit,
    pub max_log_bytes: u64,
    pub public_url: Option<String>,
    pub allowed_origins: Vec<String>,
    pub runner: Option<Target>,
    pub runner_mode: RunnerMode,
    pub runner_params: BTreeMap<String, Json>,
    pub tools: Option<Target>,
    pub webhook: Option<Target>,
    pub warnings: Vec<String>,
}

pub(crate) enum Auth {
    Open,
    Keys(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunnerMode {
    Push,
    Stream,
}

/// Where outgoing requests of one kind go.
pub(crate) enum Target {
    Url(String, SigningSecret),
    Service(&'static str, Option<SigningSecret>),
    /// Wanted, but set up wrongly. Every request fails with this message, rather than go unsigned
    /// or be dropped unnoticed.
    Broken(String),
}

impl Auth {
    /// Quicker than reading the whole [`Config`].
    pub fn read(env: &dyn Environment) -> Self {
        Reader::new(env).auth()
    }
}

impl Config {
    pub fn read(env: &dyn Environment) -> Self {
        let mut vars = Reader::new(env);
        let defaults = Timeouts::default();
        let limits = Timeout::ALL.map(|timeout| {
            let limit = vars.parsed(variable_name(timeout), |text| {
                let limit = text.parse().map_err(|error| format!("{error}"))?;
                check_limit(timeout, limit).map(|()| limit)
            });
            (timeout, limit.unwrap_or(defaults.get(timeout)))
        });
        let on_stall = [
            ("stop", OnStall::Stop),
            ("detach", OnStall::Detach),
            ("warn", OnStall::Warn),
        ];
        let on_loop = [
            ("warn", OnLoop::Warn),
            ("stop", OnLoop::Stop),
            ("ignore", OnLoop::Ignore),
        ];
        let modes = [("push", RunnerMode::Push), ("stream", RunnerMode::Stream)];
        Self {
            auth: vars.auth(),
            timeouts: Timeouts::new(limits),
            on_stall: vars.choice("ON_STALL", &on_stall).unwrap_or_default(),
            nudges: vars.parsed("NUDGES", read_count).unwrap_or(DEFAULT_NUDGES),
            on_loop: vars.choice("ON_LOOP", &on_loop).unwrap_or_default(),
            budget_tokens: vars
                .parsed("BUDGET_TOKENS", Allowance::parse_tokens)
                .and_then(Allowance::amount),
            budget_usd: vars
                .parsed("BUDGET_USD", Allowance::parse_usd)
                .and_then(Allowance::amount),
            prices: vars.parsed("PRICES", Prices::read).unwrap_or_default(),
            retries: vars.parsed("RETRIES", read_count).unwrap_or(0),
            has_files: env.has_bucket("FILES"),
            retention: vars
                .parsed("RETENTION", |text| {
                    text.parse().map_err(|error| format!("{error}"))
                })
                .unwrap_or(Limit::Never),
            max_log_bytes: vars
                .parsed("MAX_LOG_BYTES", log_bytes)
                .unwrap_or(DEFAULT_MAX_LOG_BYTES),
            public_url: vars.parsed("PUBLIC_URL", |text| http_url(text.trim_end_matches('/'))),
            allowed_origins: vars.origins(),
            runner: vars.target("RUNNER"),
            runner_mode: vars
                .choice("RUNNER_MODE", &modes)
                .unwrap_or(RunnerMode::Push),
            runner_params: vars
                .parsed("RUNNER_PARAMS", |text| {
                    serde_json::from_str(text).map_err(|_| "it is not a JSON object".to_owned())
                })
                .unwrap_or_default(),
            tools: vars.target("TOOLS"),
            webhook: vars.target("WEBHOOK"),
            warnings: vars.into_warnings(),
        }
    }

    pub fn allows_origin(&self, origin: &str) -> bool {
        self.allowed_origins
            .iter()
            .any(|allowed| allowed == "*" || allowed.eq_ignore_ascii_case(origin))
    }

    pub fn settings(&self) -> Settings {
        let shown = |target: &Option<Target>| match target.as_ref()? {
            Target::Url(url, _) => origin_of(url),
            Target::Service(..) => Some("binding".to_owned()),
            Target::Broken(_) => None,
        };
        Settings {
            auth: if matches!(self.auth, Auth::Open) {
                "none"
            } else {
                "key"
            }
            .to_owned(),
            timeouts: self.timeouts.clone(),
            on_stall: self.on_stall,
            nudges: self.nudges,
            on_loop: self.on_loop,
            budget: OwnLimits::default().over(self).budget(),
            retries: self.retries,
            priced_models: self.prices.models(),
            files: self.has_files,
            retention: self.retention,
            max_log_bytes: self.max_log_bytes,
            public_url: self.public_url.clone(),
            allowed_origins: self.allowed_origins.clone(),
            runner: shown(&self.runner),
            runner_mode: if self.runner_mode == RunnerMode::Push {
                "push"
            } else {
                "stream"
            }
            .to_owned(),
            tools: shown(&self.tools),
            webhook: shown(&self.webhook),
            warnings: self.warnings.clone(),
        }
    }
}

fn log_bytes(text: &str) -> Result<u64, String> {
    let bytes = text
        .parse()
        .ok()
        .filter(|bytes| (1..=LARGEST_LOG_BYTES).contains(bytes));
    bytes.ok_or_else(|| {
        format!(
            "{} is not a whole number from 1 to {LARGEST_LOG_BYTES}",
            quote(text)
        )
    })
}

fn variable_name(timeout: Timeout) -> &'static str {
    match timeout {
        Timeout::Connect => "CONNECT_TIMEOUT",
        Timeout::Stall => "STALL_TIMEOUT",
        Timeout::Tool => "TOOL_TIMEOUT",
        Timeout::Heartbeat => "HEARTBEAT_TIMEOUT",
        Timeout::Run => "RUN_TIMEOUT",
        Timeout::HostTool => "HOST_TOOL_TIMEOUT",
        Timeout::Answer => "ANSWER_TIMEOUT",
        Timeout::Warning => "WARNING_TIMEOUT",
        Timeout::Grace => "GRACE_TIMEOUT",
        Timeout::Linger => "LINGER_TIMEOUT",
        Timeout::Collect => "COLLECT_TIMEOUT",
    }
}
