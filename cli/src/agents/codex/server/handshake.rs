//! The requests that come before the first turn, one after another.

use runwarden::protocol::scan::Node;
use serde_json::{Map, Value, json};

use crate::agents::{Wiring, codex::command::Arguments};

/// `codex exec` reads this variable, and the app server does not.
const API_KEY: &str = "CODEX_API_KEY";
/// Notifications that nothing here reads.
const UNWANTED: [&str; 7] = [
    "account/rateLimits/updated",
    "remoteControl/status/changed",
    "thread/started",
    "thread/status/changed",
    "item/commandExecution/outputDelta",
    "item/fileChange/patchUpdated",
    "turn/diff/updated",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Initialize,
    LogIn,
    ReadConfig,
    StartThread,
    ResumeThread,
}

pub struct Handshake {
    api_key: Option<String>,
    folder: String,
    resume: Option<String>,
    /// What the thread is started or resumed with.
    settings: Map<String, Value>,
}

impl Step {
    pub fn method(self) -> &'static str {
        match self {
            Self::Initialize => "initialize",
            Self::LogIn => "account/login/start",
            Self::ReadConfig => "config/read",
            Self::StartThread => "thread/start",
            Self::ResumeThread => "thread/resume",
        }
    }
}

impl Handshake {
    pub fn new(wiring: &Wiring, arguments: &Arguments, resume: Option<&str>) -> Self {
        let mut settings = Map::new();
        let mut set = |key: &str, value: Option<&str>| {
            settings.extend(value.map(|value| (key.to_owned(), value.into())));
        };
        set("model", arguments.model.as_deref());
        set("sandbox", arguments.sandbox.as_deref());
        if arguments.is_unrestricted {
            set("sandbox", Some("danger-full-access"));
            set("approvalPolicy", Some("never"));
        }
        let api_key = (wiring.inherited)(API_KEY).map(|key| key.trim().to_owned());
        Self {
            api_key: api_key.filter(|key| !key.is_empty()),
            folder: wiring.folder.clone(),
            resume: resume.map(str::to_owned),
            settings,
        }
    }

    pub fn will_log_in(&self) -> bool {
        self.api_key.is_some()
    }

    pub fn params(&self, step: Step) -> Value {
        match step {
            Step::Initialize => json!({
                "clientInfo": {"name": "runwarden", "version": env!("CARGO_PKG_VERSION")},
                "capabilities": {"experimentalApi": true, "optOutNotificationMethods": UNWANTED},
            }),
            Step::LogIn => json!({"type": "apiKey", "apiKey": self.api_key}),
            Step::ReadConfig => json!({"cwd": self.folder}),
            Step::StartThread => self.settings.clone().into(),
            Step::ResumeThread => {
                let mut params = Value::from(self.settings.clone());
                params["threadId"] = json!(self.resume);
                // Otherwise it works where the thread was started, which a new sandbox may not have.
                params["cwd"] = json!(self.folder);
                params["excludeTurns"] = true.into();
                params
            }
        }
    }

    /// Takes the result of a step, and gives the next. `None` means that the thread is open.
    pub fn advance(&mut self, done: Step, result: Node<'_>) -> Option<Step> {
        match done {
            Step::Initialize if self.will_log_in() => Some(Step::LogIn),
            Step::Initialize | Step::LogIn if self.resume.is_some() => Some(Step::ReadConfig),
            Step::Initialize | Step::LogIn => Some(Step::StartThread),
            Step::ReadConfig => {
                self.adopt(result.get("config"));
                Some(Step::ResumeThread)
            }
            Step::StartThread | Step::ResumeThread => None,
        }
    }

    /// `codex exec resume` goes by today's config. The app server goes by what it saved with the
    /// thread, even against `-c approval_policy=…`, unless the request says otherwise.
    fn adopt(&mut self, config: Node<'_>) {
        for (setting, key) in [
            ("model", "model"),
            ("modelProvider", "model_provider"),
            ("approvalPolicy", "approval_policy"),
            ("approvalsReviewer", "approvals_reviewer"),
        ] {
            let value: Value = config.get(key).raw().parse().unwrap_or_default();
            if !value.is_null() {
                self.settings.entry(setting).or_insert(value);
            }
        }
        // These are Codex's defaults. Without them, an earlier run's `--yolo` would stay in force.
        for (setting, default) in [
            ("approvalPolicy", "on-request"),
            ("approvalsReviewer", "user"),
        ] {
            self.settings.entry(setting).or_insert(default.into());
        }
        if !self.settings.contains_key("sandbox") {
            let (setting, value) = self.sandbox_of(config);
            self.settings.insert(setting.to_owned(), value.into());
        }
    }

    /// The setting that gives a thread the sandbox of today's config. Codex's default lets it write
    /// only in a project that it knows, and this takes only the working folder itself for that.
    fn sandbox_of(&self, config: Node<'_>) -> (&'static str, String) {
        let [profile, mode, projects] =
            config.pick(["default_permissions", "sandbox_mode", "projects"]);
        let is_known = projects.get(&self.folder).get("trust_level").is_string();
        match (profile.string(), mode.string()) {
            (Some(profile), _) => ("permissions", profile.into_owned()),
            (None, Some(mode)) => ("sandbox", mode.into_owned()),
            (None, None) if is_known => ("sandbox", "workspace-write".to_owned()),
            (None, None) => ("sandbox", "read-only".to_owned()),
        }
    }
}
