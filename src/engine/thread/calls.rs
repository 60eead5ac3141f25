//! The parts of call bookkeeping that need storage: tools, idempotency keys and pages.

use std::rc::Rc;

use super::{Joined, Thread};
use crate::{
    engine::{
        bridge::{CallNumber, Catalog, Decision, Outcome, StoredCall},
        fault::{Fault, Result},
        json::minify,
        run::{NewCall, Run, RunInput, Step},
        store::{Document, Store},
    },
    protocol::{Call, CallPage, CallState, ErrorCode, Json, Parked, RunId, ToolCall, limits},
};

const CALLS_PER_PAGE: usize = 100;

impl<S: Store> Thread<S> {
    pub fn catalog(&mut self, id: &RunId) -> Result<Rc<Catalog>> {
        let key = self.run(id)?.key();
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

    pub(super) fn call(
        &mut self,
        id: &RunId,
        name: &str,
        args: Json,
        key: Option<&str>,
        can_park: bool,
    ) -> Result<Joined> {
        // Without a key, the caller could not find a parked call again.
        let join = |run: &mut Run, number, step: &Step<'_>| {
            if can_park && key.is_some() && run.handle_offer_to_park(number, step) {
                let wakeups = run.calls().wakeups();
                Joined::Parked(Parked { wakeups })
            } else {
                Joined::Waiting(number)
            }
        };
        let Some(earlier) = key
            .map(|key| self.call_with_key(id, key))
            .transpose()?
            .flatten()
        else {
            let catalog = self.catalog(id)?;
            let call = catalog.find(name).map(|(tool, executor)| NewCall {
                tool,
                executor,
                args,
                key,
            });
            return self.apply(id, |run, step| {
                let number = run.handle_call(call, step)?;
                Ok(join(run, number, step))
            });
        };
        if let Err(conflict) = check_same_call(&earlier, name, &args) {
            self.apply(id, |run, step| run.handle(RunInput::BridgeRequest, step))?;
            return Err(conflict);
        }
        let number = earlier.number;
        let joined = self.apply(id, |run, step| {
            run.handle_rejoin(number, step);
            Ok(join(run, number, step))
        })?;
        // That transaction may itself have ended the call, as when its bridge's last moment has
        // passed. The caller is not listening yet, and would miss that answer.
        let run = self.run(id)?;
        let outcome = match earlier.outcome {
            None if run.calls().open_name(number).is_none() => {
                self.stored_call(&run, number)?.outcome
            }
            outcome => outcome,
        };
        Ok(outcome.map_or(joined, Joined::Answered))
    }

    pub(super) fn cancel_call(&mut self, id: &RunId, key: &str) -> Result<()> {
        let Some(call) = self.call_with_key(id, key)? else {
            return Ok(());
        };
        self.apply(id, |run, step| {
            run.handle(RunInput::CallCancelled(call.number), step)
        })
    }

    pub(super) fn decide(&mut self, id: &RunId, call_id: &str, decision: Decision) -> Result<Call> {
        let number = self.run(id)?.calls().parse_id(call_id);
        let number =
            number.ok_or_else(|| ErrorCode::NotFound.because("the run has no such call"))?;
        self.apply(id, |run, step| run.handle_decision(number, decision, step))?;
        self.current_call(id, number)
    }

    /// A call as it now stands.
    pub(super) fn current_call(&self, id: &RunId, number: CallNumber) -> Result<Call> {
        let run = self.run(id)?;
        Ok(run.call(self.stored_call(&run, number)?, &self.app.config))
    }

    pub(super) fn call_with_key(&self, id: &RunId, key: &str) -> Result<Option<StoredCall>> {
        let run = self.run(id)?;
        self.store
            .call_with_key(run.key(), key)?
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
        let Some(name) = run.calls().open_name(number) else {
            return Ok(None);
        };
        Ok(Some(ToolCall {
            run_id: id.clone(),
            thread_id: run.spec().thread_id.clone(),
            call_id: run.calls().id(number),
            name: name.to_owned(),
            args: args.map_or_else(|| self.stored_call(&run, number).map(|call| call.args), Ok)?,
            metadata: run.spec().metadata.clone(),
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
            .calls(run.key(), after, state, CALLS_PER_PAGE + 1)?
        {
            if page.calls.len() == CALLS_PER_PAGE || bytes >= limits::EVENT_BYTES {
                page.cursor = Some(last.0.to_string());
                break;
            }
            let call = self.stored_call(&run, number)?;
            bytes += call.args.as_str().len() + call.outcome.as_ref().map_or(0, Outcome::bytes);
            page.calls.push(run.call(call, &self.app.config));
            last = number;
        }
        Ok(page)
    }

    pub(super) fn stored_call(&self, run: &Run, number: CallNumber) -> Result<StoredCall> {
        self.store
            .call(run.key(), number)?
            .ok_or_else(|| Fault::unreadable("a call is missing"))
    }
}

/// Refuses a request that repeats an earlier call's key, but not its tool and arguments.
pub(super) fn check_same_call(earlier: &StoredCall, name: &str, args: &Json) -> Result<()> {
    if earlier.name == name && minify(earlier.args.as_str()) == minify(args.as_str()) {
        return Ok(());
    }
    Err(ErrorCode::IdempotencyConflict
        .because("this Idempotency-Key was used with another tool or other arguments"))
}
