//! The deployment's variables. A bad value falls back to its default, with a warning.

use std::{collections::BTreeMap, net::IpAddr};

use crate::{
    engine::text::quote,
    protocol::{Json, Limit, OnStall, Settings, SigningSecret, Timeout, Timeouts},
};

const DEFAULT_MAX_LOG_BYTES: u64 = 256 << 20;
/// Keeps a full log well inside an object's 10 GB, and `seq` inside the 32 bits of its row's key.
const LARGEST_LOG_BYTES: u64 = 8 << 30;

/// Where variables and bindings are looked up.
pub(crate) trait Environment {
    /// A variable or secret as text; one that holds JSON, as its JSON text.
    fn variable(&self, name: &str) -> Option<String>;
    fn has_service(&self, name: &str) -> bool;
}

pub(crate) struct Config {
    pub auth: Auth,
    pub timeouts: Timeouts,
    pub on_stall: OnStall,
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
        Reader {
            env,
            warnings: Vec::new(),
        }
        .auth()
    }
}

impl Config {
    pub fn read(env: &dyn Environment) -> Self {
        let mut vars = Reader {
            env,
            warnings: Vec::new(),
        };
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
        let modes = [("push", RunnerMode::Push), ("stream", RunnerMode::Stream)];
        Self {
            auth: vars.auth(),
            timeouts: Timeouts::new(limits),
            on_stall: vars.choice("ON_STALL", &on_stall).unwrap_or_default(),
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
            warnings: vars.warnings,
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

/// Refuses `"none"` for the limits that end a wait of the coordinator's own.
pub(crate) fn check_limit(timeout: Timeout, limit: Limit) -> Result<(), String> {
    let is_finite = matches!(timeout, Timeout::Warning | Timeout::Grace | Timeout::Linger);
    if is_finite && limit == Limit::Never {
        return Err(r#"this limit cannot be "none"; give a duration such as "90s""#.to_owned());
    }
    Ok(())
}

/// The scheme, host and port of an HTTP URL.
pub(crate) fn origin_of(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let host = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let is_http = ["http", "https"]
        .iter()
        .any(|http| scheme.eq_ignore_ascii_case(http));
    (is_http && !host.is_empty() && !url.contains(char::is_whitespace))
        .then(|| format!("{scheme}://{host}").to_ascii_lowercase())
}

/// Loopback is left out, because that is local development, where an address works.
fn is_remote_ip_address(url: &str) -> bool {
    let origin = origin_of(url).unwrap_or_default();
    let (_, host) = origin.split_once("://").unwrap_or_default();
    let host = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next(),
        None => host.split(':').next(),
    };
    host.and_then(|host| host.parse::<IpAddr>().ok())
        .is_some_and(|address| !address.is_loopback())
}

fn http_url(text: &str) -> Result<String, String> {
    // The value is not repeated: a URL can hold a secret.
    origin_of(text)
        .map(|_| text.to_owned())
        .ok_or_else(|| "it is not an http(s) URL".to_owned())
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
    }
}

struct Reader<'a> {
    env: &'a dyn Environment,
    warnings: Vec<String>,
}

impl Reader<'_> {
    fn text(&self, name: &str) -> Option<String> {
        self.env
            .variable(name)
            .map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty())
    }

    fn list(&self, name: &str) -> Vec<String> {
        let text = self.text(name).unwrap_or_default();
        let items = serde_json::from_str::<Vec<String>>(&text)
            .unwrap_or_else(|_| text.split(',').map(str::to_owned).collect());
        items
            .iter()
            .map(|item| item.trim().to_owned())
            .filter(|item| !item.is_empty())
            .collect()
    }

    fn parsed<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        parse(&self.text(name)?)
            .map_err(|why| {
                self.warnings
                    .push(format!("{name}: {why}; the default applies"))
            })
            .ok()
    }

    fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        self.parsed(name, |text| {
            let choice = choices
                .iter()
                .find(|(word, _)| word.eq_ignore_ascii_case(text));
            choice.map(|(_, value)| *value).ok_or_else(|| {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                format!("{} is not one of {}", quote(text), words.join(", "))
            })
        })
    }

    fn auth(&mut self) -> Auth {
        if self.choice("AUTH", &[("key", false), ("none", true)]) != Some(true) {
            return Auth::Keys(self.list("API_KEY"));
        }
        self.warnings
            .push("AUTH: \"none\" lets anyone who reaches this Worker act as the app".into());
        Auth::Open
    }

    fn origins(&mut self) -> Vec<String> {
        let mut origins = Vec::new();
        for item in self.list("ALLOWED_ORIGINS") {
            match origin_of(&item).or_else(|| (item == "*").then(|| item.clone())) {
                Some(origin) => origins.push(origin),
                None => self.warnings.push(format!(
                    "ALLOWED_ORIGINS: {} is not an origin such as https://example.com; it is ignored",
                    quote(&item)
                )),
            }
        }
        origins
    }

    fn target(&mut self, name: &'static str) -> Option<Target> {
        let url = self.text(&format!("{name}_URL"));
        let is_bound = self.env.has_service(name);
        if url.is_none() && !is_bound {
            return None;
        }
        if url.is_some() && is_bound {
            self.warnings.push(format!(
                "{name}_URL: ignored, because the {name} binding is set"
            ));
        }
        let secret = self
            .text(&format!("{name}_SECRET"))
            .map(|text| text.parse::<SigningSecret>())
            .transpose();
        if matches!(&secret, Ok(Some(secret)) if secret.is_weak()) {
            self.warnings.push(format!(
                "{name}_SECRET: it is under 24 bytes, so it can be guessed; \
                 make a new one with: echo \"whsec_$(openssl rand -base64 32)\""
            ));
        }
        if !is_bound && url.as_deref().is_some_and(is_remote_ip_address) {
            self.warnings.push(format!(
                "{name}_URL: a Worker on Cloudflare cannot fetch an IP address; use a host name"
            ));
        }
        let problem = match (url.filter(|_| !is_bound).as_deref().map(http_url), secret) {
            (_, Err(why)) => format!("{name}_SECRET: {why}"),
            (None, Ok(secret)) => return Some(Target::Service(name, secret)),
            (Some(Ok(url)), Ok(Some(secret))) => return Some(Target::Url(url, secret)),
            (Some(Ok(_)), Ok(None)) => format!("{name}_URL needs the secret {name}_SECRET"),
            (Some(Err(why)), _) => format!("{name}_URL: {why}"),
        };
        self.warnings
            .push(format!("{problem}; nothing is sent there"));
        Some(Target::Broken(problem))
    }
}
