//! The parts of call bookkeeping that need storage: tools, idempotency keys and pages.

use std::rc::Rc;

use super::Thread;
use crate::{
    engine::{
        bridge::{Catalog, Outcome, StoredCall},
        fault::{Fault, Result},
        json::minify,
        run::{CallNumber, Decision, Run},
        store::{Document, Store},
    },
    protocol::{Call, CallPage, CallState, ErrorCode, Json, RunId, Timestamp, ToolCall, limits},
};

const CALLS_PER_PAGE: usize = 100;

/// What a caller finds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Joined {
    /// It is connected to this call, and must say when it leaves.
    Waiting(CallNumber),
    Answered(Outcome),
}

impl<S: Store> Thread<S> {
    pub fn catalog(&mut self, id: &RunId) -> Result<Rc<Catalog>> {
        let key = self.run(id)?.key;
        if let Some(catalog) = self.catalogs.get(&key) {
            return Ok(Rc::clone(catalog));
        }
        let own = self.store.document(key, Document::Tools)?;
        let own =
            serde_json::from_str(own.as_deref().unwrap_or("[]")).map_err(Fault::unreadable)?;
        let catalog = Rc::new(Catalog::new(&self.app.rust_tools, own));
        if self.runs.contains_key(&key) {
            self.catalogs.insert(key, Rc::clone(&catalog));
        }
        Ok(catalog)
    }

    /// Makes a call, or joins the one that has the same `Idempotency-Key`.
    pub fn handle_call(
        &mut self,
        id: &RunId,
        name: &str,
        args: Json,
        key: Option<&str>,
        now: Timestamp,
    ) -> Result<Joined> {
        let catalog = self.catalog(id)?;
        let earlier = key
            .map(|key| self.call_with_key(id, key))
            .transpose()?
            .flatten();
        let joined = self.apply(id, now, |run, step| {
            run.handle_bridge_request(step);
            let Some(earlier) = earlier else {
                return run
                    .handle_call(catalog.find(name)?, args, key, step)
                    .map(Joined::Waiting);
            };
            if earlier.name != name || minify(earlier.args.as_str()) != minify(args.as_str()) {
                return Err(ErrorCode::IdempotencyConflict.because(
                    "this Idempotency-Key was used with another tool or other arguments",
                ));
            }
            run.handle_listener_joined(earlier.number);
            Ok(earlier
                .outcome
                .map_or(Joined::Waiting(earlier.number), Joined::Answered))
        })?;
        // The same transaction may have ended the call, as when its bridge's last moment has passed.
        // The caller is not listening yet, and would miss that answer.
        let run = self.run(id)?;
        match joined {
            Joined::Waiting(number)
                if run.progress.calls.iter().all(|call| call.number != number) =>
            {
                let outcome = self.stored_call(&run, number)?.outcome;
                Ok(outcome.map_or(joined, Joined::Answered))
            }
            _ => Ok(joined),
        }
    }

    pub fn handle_decision(
        &mut self,
        id: &RunId,
        call_id: &str,
        decision: Decision,
        now: Timestamp,
    ) -> Result<Call> {
        let number = self.run(id)?.parse_call_id(call_id);
        let number =
            number.ok_or_else(|| ErrorCode::NotFound.because("the run has no such call"))?;
        self.apply(id, now, |run, step| {
            run.handle_decision(number, decision, step)
        })?;
        let run = self.run(id)?;
        Ok(run.call(self.stored_call(&run, number)?))
    }

    pub fn call_with_key(&self, id: &RunId, key: &str) -> Result<Option<StoredCall>> {
        let run = self.run(id)?;
        self.store
            .call_with_key(run.key, key)?
            .map(|number| self.stored_call(&run, number))
            .transpose()
    }

    /// What the tool is given, unless the call has been answered in the meantime.
    pub fn tool_call(
        &self,
        id: &RunId,
        number: CallNumber,
        args: Option<Json>,
    ) -> Result<Option<ToolCall>> {
        let run = self.run(id)?;
        let Some(call) = run.progress.calls.iter().find(|call| call.number == number) else {
            return Ok(None);
        };
        Ok(Some(ToolCall {
            run_id: id.clone(),
            thread_id: run.spec.thread_id.clone(),
            call_id: run.call_id(number),
            name: call.name.clone(),
            args: args.map_or_else(|| self.stored_call(&run, number).map(|call| call.args), Ok)?,
            metadata: run.spec.metadata.clone(),
        }))
    }

    pub fn calls(
        &self,
        id: &RunId,
        state: Option<CallState>,
        after: CallNumber,
    ) -> Result<CallPage> {
        let run = self.run(id)?;
        let mut page = CallPage {
            calls: Vec::new(),
            cursor: None,
        };
        let (mut bytes, mut last) = (0, after);
        for number in self
            .store
            .calls(run.key, after, state, CALLS_PER_PAGE + 1)?
        {
            if page.calls.len() == CALLS_PER_PAGE || bytes >= limits::EVENT_BYTES {
                page.cursor = Some(last.0.to_string());
                break;
            }
            let call = run.call(self.stored_call(&run, number)?);
            let answer = call
                .result
                .as_ref()
                .map(Json::as_str)
                .or(call.error.as_deref());
            bytes += call.args.as_str().len() + answer.map_or(0, str::len);
            page.calls.push(call);
            last = number;
        }
        Ok(page)
    }

    fn stored_call(&self, run: &Run, number: CallNumber) -> Result<StoredCall> {
        self.store
            .call(run.key, number)?
            .ok_or_else(|| Fault::unreadable("a call is missing"))
    }
}
