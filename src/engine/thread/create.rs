//! Creates a run, unless the request repeats one that did.

use super::{
    NewRun, Thread,
    commit::Transaction,
    queue::{is_in_the_way, is_queued},
};
use crate::{
    engine::{
        access::{Entropy, Tokens, object_name},
        bridge::check_tools,
        config::{OwnLimits, RescueLimits},
        fault::{Fault, Result},
        json,
        message::opening,
        run::{Run, RunInput},
        store::{
            Document, RunKey, Store,
            format::{AgentInput, Spec},
        },
        text::{digest, hex, size},
    },
    protocol::{Cancel, ErrorCode, IfBusy, RunId, limits},
};

/// Leaves live runs room to finish inside an object's 10 GB.
const THREAD_STORAGE_BYTES: u64 = 8 << 30;

impl<S: Store> Thread<S> {
    pub(super) fn create(
        &mut self,
        mut new: NewRun,
        origin: String,
        entropy: &Entropy,
    ) -> Result<RunId> {
        let thread_id = new
            .thread_id
            .take()
            .ok_or_else(|| Fault::invalid("threadId: missing"))?;
        let fingerprint = new.fingerprint();
        if let Some(earlier) = self.find_earlier(&new, &thread_id, &fingerprint)? {
            return Ok(earlier);
        }
        let [agent, bridge, viewer, rest] = entropy;
        let random = hex(rest);
        let id = (new.repeatable_id(&thread_id))
            .unwrap_or_else(|| RunId::derive(&thread_id, &["random", &random]));
        let NewRun {
            request,
            passed_on,
            flaw,
            ..
        } = new;
        flaw.map_or(Ok(()), Err)?;
        let mut tools = request.tools.unwrap_or_default();
        check_tools(&mut tools, &self.app.rust_tools, &self.app.config)?;
        let mut limits = OwnLimits {
            on_stall: request.on_stall,
            rescue: RescueLimits {
                nudges: request.nudges,
                on_loop: request.on_loop,
                retries: request.retries,
                ..RescueLimits::default()
            },
            ..OwnLimits::default()
        };
        limits.change(&request.timeouts.unwrap_or_default())?;
        limits
            .rescue
            .change_budget(request.budget.unwrap_or_default());
        let secrets = request.secrets.unwrap_or_default();
        let if_busy = request.if_busy.unwrap_or_default();
        self.check_room(if_busy)?;

        let key = self.next_key()?;
        let share_messages = request.share_messages == Some(true);
        let made_title = (request.messages.as_ref())
            .filter(|_| request.title.is_none())
            .and_then(opening::title);
        let is_title_shared =
            share_messages && opening::is_title_attributed(request.messages.as_ref());
        let spec = Spec {
            id: id.clone(),
            thread_id,
            started_at: self.now,
            metadata: request.metadata.map_or_else(|| json::request(b"{}"), Ok)?,
            tokens: Tokens::new([agent, bridge, viewer]),
            nonce: digest(&["nonce", &random], 8),
            origin,
            fingerprint,
            parallel: if_busy == IfBusy::Parallel,
            launch: request.launch != Some(false),
            share_messages,
            secrets: secrets.0.keys().cloned().collect(),
            seed: random,
            retry: None,
            owner: request.owner,
            title_is_private: made_title.is_some() && !is_title_shared,
            title: request.title.or(made_title),
        };
        let mut transaction = Transaction::default();
        if if_busy == IfBusy::Interrupt {
            self.interrupt_all(&mut transaction);
        }
        self.insert(&mut transaction, Run::new(key, spec, limits));
        let input = AgentInput {
            messages: request.messages,
            ..passed_on
        };
        if input != AgentInput::default() {
            transaction
                .documents
                .push((key, Document::AgentInput, json::to_string(&input)));
        }
        if !tools.is_empty() {
            transaction
                .documents
                .push((key, Document::Tools, json::to_string(&tools)));
        }
        if !secrets.0.is_empty() {
            transaction
                .documents
                .push((key, Document::Secrets, json::to_string(&secrets)));
        }
        self.commit(transaction).map(|()| id)
    }

    /// The run that this request has already created, or that it names by its real id.
    fn find_earlier(
        &self,
        new: &NewRun,
        thread_id: &str,
        fingerprint: &Option<String>,
    ) -> Result<Option<RunId>> {
        if let Some(real) = new.ag_ui_run_id().and_then(RunId::parse) {
            if real.object_name() != object_name(thread_id) {
                return Err(Fault::invalid(
                    "runId: this run belongs to another threadId",
                ));
            }
            if self.find(&real)?.is_some() {
                return Ok(Some(real));
            }
        }
        let Some(id) = new.repeatable_id(thread_id) else {
            return Ok(None);
        };
        match self.find(&id)? {
            Some(earlier) if earlier.spec().fingerprint != *fingerprint => {
                Err(ErrorCode::IdempotencyConflict
                    .because("this Idempotency-Key was used with another body"))
            }
            earlier => Ok(earlier.map(|_| id)),
        }
    }

    fn interrupt_all(&mut self, transaction: &mut Transaction) {
        for other in self.keys(&is_in_the_way) {
            let cancel = Cancel {
                reason: Some("interrupted".to_owned()),
                force: None,
            };
            self.touch(transaction, other, |run, step| {
                run.handle(RunInput::Cancel(cancel), step)
            });
        }
    }

    /// The key for a new run. A run that this transaction has made is not in the store yet.
    pub(super) fn next_key(&self) -> Result<RunKey> {
        let newest = (self.store.last_key()?).max(self.runs.keys().next_back().copied());
        Ok(RunKey(newest.map_or(1, |newest| newest.0 + 1)))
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
