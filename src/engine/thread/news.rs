//! Works out what webhooks, the index and the operator's log are told of a transaction, by
//! comparing each run with how it was.

use std::{
    rc::Rc,
    time::{Duration, UNIX_EPOCH},
};

use crate::{
    engine::{
        bridge::StoredCall,
        config::Config,
        fault::Result,
        index::IndexEntry,
        json,
        mail::{Mail, Recipient},
        report::Report,
        run::{Change, Output, Run, Task},
        store::Store,
        text::cut,
    },
    protocol::{
        CallState, Json, MessageState, Summary, Timestamp, Webhook, WebhookData, WebhookEvent,
    },
};

/// Larger arguments are left out of `call.waiting`, so that the webhook fits in a row.
const WEBHOOK_ARGS_BYTES: usize = 1 << 20;

pub(super) struct News {
    config: Rc<Config>,
    now: Timestamp,
    pub mail: Vec<Mail>,
    pub reports: Vec<Report>,
}

impl News {
    pub fn new(config: &Rc<Config>, now: Timestamp) -> Self {
        Self {
            config: Rc::clone(config),
            now,
            mail: Vec::new(),
            reports: Vec::new(),
        }
    }

    /// `before` is `None` for a new run.
    pub fn gather(
        &mut self,
        before: Option<&Run>,
        run: &mut Run,
        output: &Output,
        store: &impl Store,
    ) -> Result<()> {
        self.report(before, run, &output.changes);
        if before.is_none_or(|before| run.looks_different_in_lists(before)) {
            self.tell_index(Some(run.summary()), run);
        }
        if self.config.webhook.is_none() {
            return Ok(());
        }
        for change in &output.changes {
            if let Change::Warned(warning) = change {
                self.send_webhook(WebhookEvent::Warning { warning }, run);
            } else if let Change::Nudged(message) = change {
                self.send_webhook(WebhookEvent::Nudged { message }, run);
            } else if let Change::MessageMoved(_, message) = change
                && message.state == MessageState::Undelivered
            {
                self.send_webhook(WebhookEvent::MessageUndelivered { message }, run);
            } else if let Some(mut call) = waiting_call(change, run, store)? {
                if call.args.as_str().len() > WEBHOOK_ARGS_BYTES {
                    call.args = Json::default();
                }
                self.send_webhook(
                    WebhookEvent::CallWaiting {
                        call: run.call(call, &self.config),
                    },
                    run,
                );
            }
        }
        if became(before, run, |run| run.ending().is_some()) {
            self.send_webhook(WebhookEvent::Ended {}, run);
        }
        if became(before, run, |run| run.log().has_late_output()) {
            self.send_webhook(WebhookEvent::LateOutput {}, run);
        }
        for task in &output.tasks {
            if let Task::CleanUp {
                attempt: 1,
                thread_idle,
            } = *task
            {
                self.send_webhook(WebhookEvent::Settled { thread_idle }, run);
            }
        }
        Ok(())
    }

    pub fn note_deleted(&mut self, mut run: Run) {
        self.tell_index(None, &mut run);
        self.reports.push(Report::Deleted {
            run_id: run.id().clone(),
        });
    }

    fn report(&mut self, before: Option<&Run>, run: &Run, changes: &[Change]) {
        let id = || run.id().clone();
        self.reports
            .extend(changes.iter().filter_map(|change| match change {
                Change::Warned(warning) => Some(Report::Warning {
                    run_id: id(),
                    clock: warning.clock,
                    code: warning.code.clone(),
                    deadline: warning.deadline,
                }),
                Change::Trouble(target, why) => Some(Report::DeliveryFailed {
                    run_id: id(),
                    target,
                    attempt: None,
                    error: cut(why, 1024).to_owned(),
                    retrying: None,
                }),
                Change::CallMade(_)
                | Change::CallMoved(..)
                | Change::Nudged(_)
                | Change::MessageQueued(_)
                | Change::MessageMoved(..) => None,
            }));
        if before.map(Run::phase) != Some(run.phase()) {
            let error = run.ending().and_then(|ending| ending.error.as_ref());
            self.reports.push(Report::Phase {
                run_id: id(),
                phase: run.phase(),
                status: run.status(),
                code: error.map(|error| error.code.clone()),
            });
        }
        if let Some(closure) = run.settling().closure()
            && became(before, run, |run| run.settling().closure().is_some())
        {
            self.reports.push(Report::BridgeClosed {
                run_id: id(),
                reason: closure.reason.clone(),
            });
        }
    }

    fn tell_index(&mut self, summary: Option<Summary>, run: &mut Run) {
        let entry = IndexEntry {
            id: run.id().clone(),
            started_at: run.spec().started_at,
            revision: run.next_revision(self.now),
            summary,
        };
        self.post(Recipient::Index, json::to_string(&entry), run);
    }

    fn send_webhook(&mut self, event: WebhookEvent<'_>, run: &mut Run) {
        run.next_revision(self.now);
        let time = UNIX_EPOCH + Duration::from_millis(self.now.0);
        let webhook = Webhook {
            kind: event.kind(),
            timestamp: humantime::format_rfc3339_millis(time).to_string(),
            data: WebhookData {
                run: run.apps_record(&self.config, self.now),
                event,
            },
        };
        self.post(Recipient::Webhook, json::to_string(&webhook), run);
    }

    fn post(&mut self, recipient: Recipient, body: String, run: &Run) {
        self.mail.push(Mail {
            recipient,
            run_id: run.id().clone(),
            name: format!("msg_{}_{}", run.spec().nonce, run.revision()),
            body,
            posted_at: self.now,
            attempts: 0,
            due: self.now,
        });
    }
}

/// The call that this change has left waiting for approval or for the app's answer.
fn waiting_call(change: &Change, run: &Run, store: &impl Store) -> Result<Option<StoredCall>> {
    let is_waiting = |state| matches!(state, CallState::Approval | CallState::Pending);
    Ok(match *change {
        Change::CallMade(ref call) if is_waiting(call.state) => Some(call.clone()),
        Change::CallMoved(number, state, _) if is_waiting(state) => store
            .call(run.key(), number)?
            .map(|call| StoredCall { state, ..call }),
        _ => None,
    })
}

fn became(before: Option<&Run>, run: &Run, holds: fn(&Run) -> bool) -> bool {
    holds(run) && !before.is_some_and(holds)
}
