//! Reads a request for a run, from `POST /runs` or from `POST /ag-ui`.

use super::secrets::check_secrets;
use crate::{
    engine::{
        fault::{Fault, Result},
        json::{self, given},
        store::format::AgentInput,
        text::digest,
    },
    protocol::{CreateRun, Json, RunId, Tool, Via, limits},
};

pub(crate) struct NewRun {
    /// `None` if the caller leaves it to the router to make one up.
    pub thread_id: Option<String>,
    pub(super) request: CreateRun,
    pub(super) identity: Identity,
    /// The keys of a `RunAgentInput` that go to the runner as they are.
    pub(super) passed_on: AgentInput,
    /// What is wrong with the body. It matters only if the run is not there already.
    pub(super) flaw: Option<Fault>,
}

/// What makes a repeated request find the run that the first one created.
pub(super) enum Identity {
    None,
    IdempotencyKey(String),
    AgUiRunId(String),
}

impl NewRun {
    pub fn from_runs(body: &[u8], key: Option<&str>) -> Result<Self> {
        let request: CreateRun = json::request(body)?;
        check(&request)?;
        // Without a thread, the key alone must lead a repeat to the same object.
        let thread_of_key = || Some(format!("thread_{}", digest(&["key", key?], 16)));
        Ok(Self {
            thread_id: request.thread_id.clone().or_else(thread_of_key),
            request,
            identity: key.map_or(Identity::None, |key| {
                Identity::IdempotencyKey(key.to_owned())
            }),
            passed_on: AgentInput::default(),
            flaw: None,
        })
    }

    /// Reads a `RunAgentInput`. AG-UI lets it grow, so unknown keys are ignored.
    pub fn from_ag_ui(body: &[u8]) -> Result<Self> {
        let body: Json = json::request(body)?;
        let keys = [
            "threadId",
            "runId",
            "messages",
            "tools",
            "state",
            "context",
            "forwardedProps",
            "parentRunId",
            "resume",
        ];
        let [thread_id, run_id, messages, tools, passed_on @ ..] =
            json::members(body.as_str(), keys);
        let [state, context, forwarded_props, parent_run_id, resume] = passed_on.map(given);
        let name = |field: &str, text: Option<&str>| {
            let name = text
                .and_then(json::string)
                .ok_or_else(|| Fault::invalid(format!("{field}: a string is required")))?;
            check_name(field, &name).map(|()| name.into_owned())
        };
        let tools = given(tools).map(|tools| ag_ui_tools(&tools)).transpose();
        let request = CreateRun {
            messages: given(messages),
            tools: tools.clone().unwrap_or_default(),
            ..CreateRun::default()
        };
        Ok(Self {
            identity: Identity::AgUiRunId(name("runId", run_id)?),
            thread_id: Some(name("threadId", thread_id)?),
            flaw: tools.err().or(check(&request).err()),
            request,
            passed_on: AgentInput {
                state,
                context,
                forwarded_props,
                parent_run_id,
                resume,
                messages: None,
            },
        })
    }

    /// The `runId` by which an AG-UI client knows the run.
    pub fn ag_ui_run_id(&self) -> Option<&str> {
        match &self.identity {
            Identity::AgUiRunId(id) => Some(id),
            Identity::None | Identity::IdempotencyKey(_) => None,
        }
    }

    /// For a request that resumes a stream. If its run is gone, the work must not start again.
    pub fn refuse_unless_repeated(&mut self) {
        self.flaw = Some(Fault::no_run());
    }

    /// The id that every repeat of this request gives the run, if the caller named it.
    pub(super) fn repeatable_id(&self, thread_id: &str) -> Option<RunId> {
        let seed = match &self.identity {
            Identity::None => return None,
            Identity::IdempotencyKey(key) => ["key", key],
            Identity::AgUiRunId(id) => ["ag-ui", id],
        };
        Some(RunId::derive(thread_id, &seed))
    }

    /// A hash of the body, if a repeat must have the same one.
    pub(super) fn fingerprint(&self) -> Option<String> {
        matches!(self.identity, Identity::IdempotencyKey(_)).then(|| {
            // The hash outlives the secrets, and a repeat may well bring a fresher token.
            let mut request = self.request.clone();
            if let Some(secrets) = &mut request.secrets {
                secrets.0.values_mut().for_each(String::clear);
            }
            digest(&[&json::minify(&json::to_string(&request))], 16)
        })
    }
}

/// Checks a `threadId`, or any other name that a caller chooses.
pub(crate) fn check_name(field: &str, name: &str) -> Result<()> {
    if (1..=limits::NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(Fault::invalid(format!(
        "{field}: must be 1 to {} bytes",
        limits::NAME_BYTES
    )))
}

fn check(request: &CreateRun) -> Result<()> {
    let names = [
        ("threadId", &request.thread_id),
        ("owner", &request.owner),
        ("title", &request.title),
    ];
    for (field, name) in names {
        name.iter().try_for_each(|name| check_name(field, name))?;
    }
    request.secrets.iter().try_for_each(check_secrets)?;
    if request
        .messages
        .as_ref()
        .is_some_and(|messages| !messages.as_str().starts_with('['))
    {
        return Err(Fault::invalid("messages: must be an array"));
    }
    match request.metadata.as_ref().map(Json::as_str) {
        Some(text) if !text.starts_with('{') => Err(Fault::invalid("metadata: must be an object")),
        Some(text) if text.len() > limits::METADATA_BYTES => {
            Err(Fault::too_large("metadata", limits::METADATA_BYTES))
        }
        _ => Ok(()),
    }
}

fn ag_ui_tools(tools: &Json) -> Result<Vec<Tool>> {
    let tools =
        json::items(tools.as_str()).map_err(|_| Fault::invalid("tools: must be an array"))?;
    // One more than the limit is enough for it to be reported.
    let tools = tools.take(limits::TOOLS + 1).map(|tool| {
        let [name, description, parameters] =
            json::members(tool, ["name", "description", "parameters"]);
        let [name, description] =
            [name, description].map(|text| text.and_then(json::string).unwrap_or_default());
        Tool {
            input_schema: parameters.and_then(|schema| serde_json::from_str(schema).ok()?),
            via: Some(Via::App),
            ..Tool::new(name, description)
        }
    });
    Ok(tools.collect())
}
