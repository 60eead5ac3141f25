//! All that comes before the first prompt: `initialize`, opening the session, and its options.

use std::collections::VecDeque;

use runwarden::protocol::{Json, scan::Node};
use serde_json::{Value, json};

use super::{explain, kind::Kind};
use crate::{
    agents::{
        driver::{Outputs, PROTOCOL},
        rpc::Failure,
        two_way::Start,
        wiring::SERVER,
    },
    events::{Conclusion, Events},
};

const VERSION: u64 = 1;
const AUTHENTICATION_REQUIRED: i64 = -32000;
/// The ids of a session's options.
const MODE: &str = "mode";
const MODEL: &str = "model";
const EFFORT: &str = "effort";

/// What the user's arguments ask of the session.
#[derive(Debug, Default, PartialEq)]
pub struct Settings {
    pub relay: Relay,
    pub approves_all: bool,
    pub mode: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
}

/// How the agent learns of the relay.
#[derive(Debug, Default, PartialEq)]
pub enum Relay {
    #[default]
    InSession,
    /// From its own settings. Unlike the protocol's entry, those can raise the time limit on a call.
    InSettings,
}

pub enum Step {
    Initialize,
    New,
    Resume,
    /// Gemini starts a session with only a key in its environment, but loads one only if its settings
    /// name that way to log in. A new session shows that this is the case, and `authenticate` then
    /// names it. Without that proof, `authenticate` could replace the user's own login.
    TryKey,
    ChooseKey,
    SetOption(&'static str, String),
}

pub enum Progress {
    /// A request, with its method and its parameters.
    Send(Step, &'static str, Value),
    Ready,
    Failed(Conclusion),
}

pub struct Handshake {
    settings: Settings,
    folder: String,
    relay: Value,
    resume: Option<String>,
    /// The parameters of `session/load`, until it has been tried a second time.
    load_again: Option<Value>,
    kind: Kind,
    takes_images: bool,
    session: String,
    /// What OpenCode's plugin has reported as [`super::opencode::Report::Models`].
    models: Option<Json>,
    unset_options: VecDeque<(&'static str, String)>,
}

impl Handshake {
    pub fn new(start: &Start<'_>, settings: Settings) -> Self {
        let wiring = start.wiring;
        let header =
            json!({"name": "Authorization", "value": format!("Bearer {}", wiring.relay_token)});
        Self {
            settings,
            folder: wiring.folder.clone(),
            relay: json!({"type": "http", "name": SERVER, "url": wiring.relay_url, "headers": [header]}),
            resume: start.resume.map(str::to_owned),
            load_again: None,
            kind: Kind::default(),
            takes_images: false,
            session: String::new(),
            models: None,
            unset_options: VecDeque::new(),
        }
    }

    /// With no capabilities declared, the agent uses its own files and terminals.
    pub fn begin() -> Progress {
        let params = json!({
            "protocolVersion": VERSION,
            "clientCapabilities": {},
            "clientInfo": {"name": SERVER, "version": env!("CARGO_PKG_VERSION")},
        });
        Progress::Send(Step::Initialize, "initialize", params)
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn takes_images(&self) -> bool {
        self.takes_images
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    pub fn note_models(&mut self, models: Node<'_>) {
        self.models = Some(Json::of(&models));
    }

    /// Takes the response to a step's request.
    pub fn advance(
        &mut self,
        step: Step,
        result: Result<Node<'_>, Failure<'_>>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Progress {
        let response = match result {
            Ok(response) => response,
            Err(failure) => return self.refused(step, &failure, events, outputs),
        };
        match step {
            Step::Initialize => self.initialized(response, events, outputs),
            Step::New => self.opened(response.get("sessionId"), response, events, outputs),
            Step::Resume => {
                let id = Json::of(&self.resume);
                let id = Node::parse(id.as_str()).unwrap_or_default();
                self.opened(id, response, events, outputs)
            }
            Step::TryKey => {
                let params = json!({"methodId": "gemini-api-key"});
                Progress::Send(Step::ChooseKey, "authenticate", params)
            }
            Step::ChooseKey => {
                Progress::Send(Step::Resume, "session/load", json!(self.load_again.take()))
            }
            Step::SetOption(..) => self.set_next_option(),
        }
    }

    fn refused(
        &mut self,
        step: Step,
        failure: &Failure<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Progress {
        let why = explain(failure);
        let needs_login = failure.code == Some(AUTHENTICATION_REQUIRED);
        match step {
            Step::SetOption(MODEL, model) => {
                failed(&format!("the agent cannot use the model {model}: {why}"))
            }
            // `opencode run` goes on with its default too.
            Step::SetOption(option, value) => {
                let message = format!("the agent keeps its default {option}, not {value}: {why}");
                events.warn("agent.option", &message);
                self.set_next_option()
            }
            Step::Resume if needs_login && self.load_again.is_some() => {
                let params = json!({"cwd": self.folder, "mcpServers": []});
                Progress::Send(Step::TryKey, "session/new", params)
            }
            _ if needs_login => failed(&format!("the agent has no key or login that works: {why}")),
            Step::Initialize => failed(&format!("the agent refused `initialize`: {why}")),
            Step::New | Step::TryKey | Step::ChooseKey => {
                failed(&format!("the agent could not start a session: {why}"))
            }
            // Agents give no common code for a session that has gone; OpenCode gives no cause at all.
            Step::Resume => {
                outputs.conversation.note_lost();
                failed(&format!("the agent could not resume its session: {why}"))
            }
        }
    }

    fn initialized(
        &mut self,
        response: Node<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Progress {
        let [version, info, capabilities] =
            response.pick(["protocolVersion", "agentInfo", "agentCapabilities"]);
        if version.count() != VERSION {
            return failed(&format!(
                "the agent speaks version {} of the Agent Client Protocol, not version {VERSION}",
                version.raw()
            ));
        }
        let [prompt, mcp, session, load] = capabilities.pick([
            "promptCapabilities",
            "mcpCapabilities",
            "sessionCapabilities",
            "loadSession",
        ]);
        self.kind = Kind::named(&info.get("name").text());
        self.takes_images = prompt.get("image").raw() == "true";

        let servers = match self.settings.relay {
            Relay::InSettings => json!([]),
            Relay::InSession if mcp.get("http").raw() == "true" => json!([self.relay]),
            Relay::InSession => {
                let message = "the agent takes no MCP server over HTTP, so it has no host tools";
                events.warn(PROTOCOL, message);
                json!([])
            }
        };
        let mut params = json!({"cwd": self.folder, "mcpServers": servers});
        let Some(id) = &self.resume else {
            return Progress::Send(Step::New, "session/new", params);
        };
        params["sessionId"] = json!(id);
        if session.get("resume").raw().starts_with('{') {
            Progress::Send(Step::Resume, "session/resume", params)
        } else if load.raw() == "true" {
            self.load_again = (self.kind == Kind::Gemini).then(|| params.clone());
            Progress::Send(Step::Resume, "session/load", params)
        } else {
            outputs.conversation.note_lost();
            failed("the agent can neither resume nor load a session")
        }
    }

    fn opened(
        &mut self,
        id: Node<'_>,
        response: Node<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Progress {
        let Some(session) = id.string() else {
            return failed("the agent started a session without a `sessionId`");
        };
        self.session = session.into_owned();
        outputs.conversation.note(id, events);
        if self.kind == Kind::Opencode && self.models.is_none() {
            let message = "OpenCode is running without the plugin that `--agent opencode` loads, so a \
                           subagent that asks for a permission will wait until the watchdog stops it";
            events.warn(PROTOCOL, message);
        }
        let options = [
            (MODE, self.settings.mode.clone()),
            (MODEL, self.choose_model(response, events)),
            (EFFORT, self.settings.effort.clone()),
        ];
        let chosen = options
            .into_iter()
            .filter_map(|(id, value)| Some((id, value?)));
        self.unset_options = chosen.collect();
        self.set_next_option()
    }

    /// Chooses as `opencode run` does. Left to itself, `opencode acp` ignores an agent's own model,
    /// and replaces one that it does not know with one of another provider.
    fn choose_model(&self, response: Node<'_>, events: &mut Events) -> Option<String> {
        let (None, Some(models)) = (&self.settings.model, &self.models) else {
            return self.settings.model.clone();
        };
        let [general, agents] = Node::pick_from(models.as_str(), ["model", "agents"])?;
        let current = |id: &str| {
            let mut options = response.get("configOptions").items().into_iter();
            let option = options.find(|option| option.get("id").text() == id)?;
            Some(option.get("currentValue").string()?.into_owned())
        };
        let mode = self.settings.mode.clone().or_else(|| current(MODE));
        let is_new = self.resume.is_none();
        let named = mode.and_then(|mode| agents.get(&mode).string());
        let named = named.or(general.string().filter(|_| is_new));
        let current = current(MODEL)?;
        if named.is_none() && is_new && current.starts_with("opencode/") {
            let message = format!("no model is named, so opencode has chosen {current}");
            events.warn("agent.option", &message);
        }
        named.filter(|named| *named != current).map(Into::into)
    }

    fn set_next_option(&mut self) -> Progress {
        let Some((id, value)) = self.unset_options.pop_front() else {
            return Progress::Ready;
        };
        let params = json!({"sessionId": self.session, "configId": id, "value": value});
        Progress::Send(
            Step::SetOption(id, value),
            "session/set_config_option",
            params,
        )
    }
}

fn failed(message: &str) -> Progress {
    Progress::Failed(Conclusion::failure("agent_error", message))
}
