//! Carries out the work that a thread asks for, in the background, and reports back.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use futures::future::{self, AbortHandle};
use wasm_bindgen::JsCast;
use worker::wasm_bindgen_futures::spawn_local;

use super::{Object, hooks::Attempt};
use crate::{
    BoxError,
    cloudflare::{
        js::{self, Message},
        outgoing::{self, limited},
    },
    engine::{
        bridge::{CallNumber, Execution, Executor, HTTP_TOOL_LIMIT, Outcome},
        fault::Fault,
        json,
        mail::{DELIVERY_LIMIT, Mail, MailId, Recipient, Undelivered},
        run::{RunInput, Task},
        thread::Input,
    },
    protocol::{Json, Record, RunId, ToolCall, limits},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Abortable {
    Call(CallNumber),
    Stream,
}

/// The tasks that can be ended early.
#[derive(Default)]
pub struct Running(RefCell<BTreeMap<(RunId, Abortable), AbortHandle>>);

impl Running {
    /// The output of `work`, or `None` if it is aborted.
    pub async fn abortable<T>(
        &self,
        id: &RunId,
        kind: Abortable,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let (handle, registration) = AbortHandle::new_pair();
        self.0.borrow_mut().insert((id.clone(), kind), handle);
        let output = future::Abortable::new(work, registration).await.ok();
        self.0.borrow_mut().remove(&(id.clone(), kind));
        output
    }

    pub fn abort(&self, id: &RunId, kind: Abortable) {
        if let Some(handle) = self.0.borrow().get(&(id.clone(), kind)) {
            handle.abort();
        }
    }
}

impl Object {
    pub(super) fn start(self: &Rc<Self>, id: RunId, task: Task) {
        let this = Rc::clone(self);
        match task {
            Task::Launch { attempt } => spawn_local(async move { this.launch(&id, attempt).await }),
            Task::Execute {
                call,
                executor,
                args,
            } => spawn_local(async move { this.execute(&id, call, executor, args).await }),
            Task::Consult { error, due } => spawn_local(async move {
                let ruling = this
                    .hook(&id, |this, record| this.hooks.consult(record, error))
                    .await;
                this.notify(&id, RunInput::Ruled { due, ruling });
            }),
            Task::CleanUp {
                attempt,
                thread_idle,
            } => spawn_local(async move {
                let result = this
                    .hook(&id, |this, record| this.hooks.clean_up(record, thread_idle))
                    .await;
                this.notify(&id, RunInput::CleanedUp { attempt, result });
            }),
        }
    }

    pub(super) fn deliver(self: &Rc<Self>, recipient: Recipient, mail: Vec<(MailId, Mail)>) {
        let this = Rc::clone(self);
        spawn_local(async move {
            let result = match recipient {
                Recipient::Index => limited(DELIVERY_LIMIT, this.tell_index(&mail))
                    .await
                    .map_err(Undelivered::from),
                Recipient::Webhook => this.send_webhook(&mail).await,
            };
            // If this cannot be stored, the mail is sent again.
            let _ = this.handle(Input::Delivered {
                recipient,
                mail,
                result,
            });
        });
    }

    async fn hook<T>(
        &self,
        id: &RunId,
        call: impl for<'a> FnOnce(&'a Self, &'a Record) -> Attempt<'a, T>,
    ) -> Result<T, String> {
        // A panic in the app's code would hang the alarm or request that caused this call, so that
        // is allowed to finish first.
        self.next_turn.wait().await;
        let record = self
            .read(|thread, now| thread.record(id, now))
            .map_err(|fault| fault.message)?;
        limited(self.app.judge.hook_limit(), async {
            call(self, &record).await.map_err(|error| error.to_string())
        })
        .await
    }

    async fn execute(
        self: &Rc<Self>,
        id: &RunId,
        number: CallNumber,
        executor: Executor,
        args: Option<Json>,
    ) {
        let execution = match self.read(|thread, _| thread.tool_call(id, number, args)) {
            Ok(None) => None,
            Ok(Some(call)) => {
                self.running
                    .abortable(id, Abortable::Call(number), self.call_tool(&call, executor))
                    .await
            }
            Err(fault) => Some(Execution::Undelivered(fault.message)),
        };
        if let Some(execution) = execution {
            self.notify(id, RunInput::Executed(number, execution));
        }
    }

    async fn call_tool(&self, call: &ToolCall, executor: Executor) -> Execution {
        if executor == Executor::Rust {
            let failed = |error: BoxError| Outcome::Error(error.to_string()).or_error();
            return Execution::Answered(
                self.tools
                    .execute(call)
                    .await
                    .map_or_else(failed, |output| output.0),
            );
        }
        let exchange = async {
            let target = self.app.config.tools.as_ref();
            let reply =
                outgoing::post(&self.env, target, &call.call_id, json::to_string(call)).await?;
            if let Some(execution) = Execution::of_status(reply.message.status()) {
                return Ok(execution);
            }
            let body = reply
                .body(limits::BODY_BYTES)
                .await
                .map_err(|fault| fault.message)?;
            Ok(Execution::Answered(Outcome::of_reply(&body)))
        };
        limited(HTTP_TOOL_LIMIT, exchange)
            .await
            .unwrap_or_else(Execution::Undelivered)
    }

    /// `batch` holds one webhook, as [`Recipient::batch`] says.
    async fn send_webhook(&self, batch: &[(MailId, Mail)]) -> Result<(), Undelivered> {
        let [(_, mail)] = batch else {
            return Err("webhooks are sent one at a time".to_owned().into());
        };
        let target = self.app.config.webhook.as_ref();
        let post = outgoing::post(&self.env, target, &mail.name, mail.body.clone());
        let reply = limited(DELIVERY_LIMIT, post).await?;
        succeeded(&reply.message).map_err(|why| Undelivered {
            why,
            retry_after: reply.retry_after(),
        })
    }

    async fn tell_index(&self, mail: &[(MailId, Mail)]) -> Result<(), String> {
        let body = json::array(mail.iter().map(|(_, mail)| mail.body.clone()));
        let init = js::object(&[("method", &"POST".into()), ("body", &body.into())]);
        let stub = self.env.index().map_err(|fault| fault.message)?;
        let reply = js::settle(stub.fetch(&"http://index/".into(), &init)).await;
        succeeded(
            reply
                .map_err(|error| Fault::from(error).message)?
                .unchecked_ref(),
        )
    }
}

fn succeeded(reply: &Message) -> Result<(), String> {
    match reply.status() {
        200..300 => Ok(()),
        status => Err(format!("it answered HTTP {status}")),
    }
}
