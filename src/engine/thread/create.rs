//! Creating runs, from `POST /runs` and from `POST /ag-ui`.

use super::{
    Thread,
    queue::{is_in_the_way, is_queued},
};
use crate::{
    engine::{
        access::{Entropy, Tokens, object_name},
        bridge::check_tools,
        fault::{Fault, Result},
        json::{self, Object, minify},
        run::{Run, RunKey, Spec},
        store::{Document, Store},
        text::{digest, hex, size},
    },
    protocol::{Cancel, CreateRun, ErrorCode, IfBusy, Json, RunId, Timestamp, Tool, Via, limits},
};

/// Leaves live runs room to finish inside an object's 10 GB.
const THREAD_STORAGE_BYTES: u64 = 8 << 30;
/// The keys of a `RunAgentInput` that go to the runner as they are.
pub(super) const PASSED_ON: [&str; 5] = [
    "state",
    "context",
    "forwardedProps",
    "parentRunId",
    "resume",
];

pub(crate) struct NewRun {
    pub request: CreateRun,
    pub origin: Origin,
    /// The same on every attempt to create this run, if the caller gave it a name.
    seed: Option<[String; 2]>,
    /// Set if a repeat must have the same body.
    fingerprint: Option<String>,
    passed_on: [Option<Json>; 5],
    /// What is wrong with the body, which matters only if the run is not there already.
    flaw: Option<Fault>,
}

/// The route that a new run came by.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Origin {
    Runs,
    AgUi { run_id: String },
}

impl NewRun {
    pub fn from_runs(body: &[u8], key: Option<&str>) -> Result<Self> {
        let mut request: CreateRun = json::request(body)?;
        check(&request)?;
        let fingerprint = key.map(|_| digest(&[&minify(&json::to_string(&request))], 16));
        // Without a thread, the key alone must lead a repeat to the same object.
        request.thread_id = request
            .thread_id
            .or_else(|| Some(format!("thread_{}", digest(&["key", key?], 16))));
        let seed = key.map(|key| ["key".to_owned(), key.to_owned()]);
        Ok(Self {
            request,
            origin: Origin::Runs,
            seed,
            fingerprint,
            passed_on: Default::default(),
            flaw: None,
        })
    }

    /// Reads a `RunAgentInput`. AG-UI lets it grow, so unknown keys are ignored.
    pub fn from_ag_ui(body: &[u8]) -> Result<Self> {
        let body: Json = json::request(body)?;
        let given = |text: Option<&str>| serde_json::from_str::<Option<Json>>(text?).ok()?;
        let [thread_id, run_id, messages, tools] =
            json::members(body.as_str(), ["threadId", "runId", "messages", "tools"]);
        let name = |field: &str, text: Option<&str>| {
            let name = text
                .and_then(json::string)
                .ok_or_else(|| Fault::invalid(format!("{field}: a string is required")))?;
            check_name(field, &name).map(|()| name.into_owned())
        };
        let run_id = name("runId", run_id)?;
        let tools = given(tools).map(|tools| ag_ui_tools(&tools)).transpose();
        let request = CreateRun {
            thread_id: Some(name("threadId", thread_id)?),
            messages: given(messages),
            tools: tools.clone().unwrap_or_default(),
            ..CreateRun::default()
        };
        Ok(Self {
            flaw: tools.err().or(check(&request).err()),
            request,
            seed: Some(["ag-ui".to_owned(), run_id.clone()]),
            origin: Origin::AgUi { run_id },
            fingerprint: None,
            passed_on: json::members(body.as_str(), PASSED_ON).map(given),
        })
    }

    /// The messages and whatever else goes to the runner, if there is any.
    fn input(&self) -> Option<String> {
        let passed_on = PASSED_ON.into_iter().zip(&self.passed_on);
        let members = passed_on.chain([("messages", &self.request.messages)]);
        let mut members = members
            .filter_map(|(key, value)| Some((key, value.as_ref()?)))
            .peekable();
        members.peek()?;
        Some(
            members
                .fold(Object::new(), |input, (key, value)| {
                    input.with_json(key, value.as_str())
                })
                .finish(),
        )
    }
}

impl<S: Store> Thread<S> {
    /// `origin` is the request's, for the URLs that the agent is given.
    pub fn handle_create(
        &mut self,
        mut new: NewRun,
        origin: String,
        entropy: &Entropy,
        now: Timestamp,
    ) -> Result<RunId> {
        let [agent, bridge, viewer, rest] = entropy;
        let thread_id = new
            .request
            .thread_id
            .take()
            .ok_or_else(|| Fault::invalid("threadId: missing"))?;
        if let Origin::AgUi { run_id } = &new.origin
            && let Some(real) = RunId::parse(run_id)
        {
            if real.object_name() != object_name(&thread_id) {
                return Err(Fault::invalid(
                    "runId: this run belongs to another threadId",
                ));
            }
            if self.find(&real)?.is_some() {
                return Ok(real);
            }
        }
        let random = hex(rest);
        let id = match &new.seed {
            Some([kind, name]) => RunId::derive(&thread_id, &[kind, name]),
            None => RunId::derive(&thread_id, &["random", &random]),
        };
        if new.seed.is_some()
            && let Some(earlier) = self.find(&id)?
        {
            if earlier.spec.fingerprint != new.fingerprint {
                return Err(ErrorCode::IdempotencyConflict
                    .because("this Idempotency-Key was used with another body"));
            }
            return Ok(id);
        }
        new.flaw.take().map_or(Ok(()), Err)?;
        let input = new.input();
        let CreateRun {
            metadata,
            timeouts,
            on_stall,
            tools,
            if_busy,
            launch,
            ..
        } = new.request;
        let mut tools = tools.unwrap_or_default();
        check_tools(&mut tools, &self.app.rust_tools, &self.app.config)?;
        let if_busy = if_busy.unwrap_or_default();

        let mut transaction = self.begin(now);
        let key = RunKey(self.store.last_key()?.map_or(1, |last| last.0 + 1));
        let spec = Spec {
            id: id.clone(),
            thread_id,
            started_at: self.now,
            metadata: metadata.map_or_else(|| json::request(b"{}"), Ok)?,
            tokens: Tokens::new([agent, bridge, viewer]),
            nonce: digest(&["nonce", &random], 8),
            origin,
            fingerprint: new.fingerprint,
            parallel: if_busy == IfBusy::Parallel,
            launch: launch != Some(false),
        };
        let mut run = Run::new(key, spec);
        run.set_timeouts(&timeouts.unwrap_or_default())?;
        run.state.on_stall = on_stall;
        self.check_room(if_busy)?;

        if if_busy == IfBusy::Interrupt {
            let cancel = Cancel {
                reason: Some("interrupted".to_owned()),
                force: None,
            };
            for other in self.keys(&is_in_the_way) {
                self.touch(&mut transaction, other, |run, step| {
                    run.handle_cancel(&cancel, step)
                });
            }
        }
        self.insert(&mut transaction, run);
        let tools = (!tools.is_empty()).then(|| json::to_string(&tools));
        for (name, text) in [(Document::Input, input), (Document::Tools, tools)] {
            transaction
                .documents
                .extend(text.map(|text| (key, name, text)));
        }
        self.commit(transaction).map(|()| id)
    }

    fn check_room(&self, if_busy: IfBusy) -> Result<()> {
        if self.store.size()? >= THREAD_STORAGE_BYTES {
            let limit = size(THREAD_STORAGE_BYTES);
            return Err(ErrorCode::StorageFull.because(format!(
                "the thread's storage is at its limit of {limit}; delete runs"
            )));
        }
        if if_busy == IfBusy::Reject
            && let Some(other) = self.runs.values().find(|run| is_in_the_way(run))
        {
            return Err(ErrorCode::Busy.because(format!("the thread is busy with {}", other.id())));
        }
        if if_busy == IfBusy::Queue && self.keys(&is_queued).len() >= limits::QUEUED_RUNS {
            let limit = limits::QUEUED_RUNS;
            return Err(ErrorCode::QueueFull
                .because(format!("the thread is at its limit of {limit} queued runs")));
        }
        Ok(())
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
    request
        .thread_id
        .iter()
        .try_for_each(|id| check_name("threadId", id))?;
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
