//! The requests that are waiting for calls' answers.

use std::{
    cell::RefCell,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll},
};

use futures::{FutureExt, channel::oneshot};

use super::Object;
use crate::{
    engine::{
        bridge::{CallNumber, Outcome},
        run::RunInput,
    },
    protocol::{Json, RunId},
};

#[derive(Default)]
pub struct Registry(RefCell<Vec<Waiting>>);

struct Waiting {
    run: RunId,
    call: CallNumber,
    /// The JSON-RPC id, if the call has no `Idempotency-Key` to be cancelled by.
    request_id: Option<Json>,
    answer: oneshot::Sender<Outcome>,
}

impl Registry {
    pub fn answer(&self, run: &RunId, call: CallNumber, outcome: &Outcome) {
        for waiting in self
            .0
            .borrow_mut()
            .extract_if(.., |waiting| waiting.run == *run && waiting.call == call)
        {
            // The request may have gone.
            let _ = waiting.answer.send(outcome.clone());
        }
    }

    /// The call that a JSON-RPC id means. Ids repeat between clients, so it must be the only one.
    pub fn call_of(&self, run: &RunId, request_id: &Json) -> Option<CallNumber> {
        let all = self.0.borrow();
        let mut found = all.iter().filter(|waiting| {
            waiting.run == *run && waiting.request_id.as_ref() == Some(request_id)
        });
        found
            .next()
            .filter(|_| found.next().is_none())
            .map(|waiting| waiting.call)
    }
}

/// Resolves to a call's answer. Dropped before that, it tells the run that its caller has left.
pub(super) struct Listener {
    object: Rc<Object>,
    run: RunId,
    call: CallNumber,
    /// `None` once the answer has come.
    answer: Option<oneshot::Receiver<Outcome>>,
}

impl Listener {
    pub(super) fn new(
        object: &Rc<Object>,
        run: &RunId,
        call: CallNumber,
        request_id: Option<Json>,
    ) -> Self {
        let (answer, receiver) = oneshot::channel();
        let mut all = object.listeners.0.borrow_mut();
        // A keyed call may be rejoined for hours, by one request after another.
        all.retain(|waiting| waiting.request_id.is_some() || !waiting.answer.is_canceled());
        all.push(Waiting {
            run: run.clone(),
            call,
            request_id,
            answer,
        });
        Self {
            object: Rc::clone(object),
            run: run.clone(),
            call,
            answer: Some(receiver),
        }
    }

    pub fn can_park(&self) -> bool {
        let can_park = self
            .object
            .read(|thread, _| Ok(thread.run(&self.run)?.can_park(self.call)));
        can_park == Ok(true)
    }

    pub fn cancel(&self) {
        self.object
            .notify(&self.run, RunInput::CallCancelled(self.call));
    }
}

impl Future for Listener {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome> {
        let Some(Poll::Ready(Ok(outcome))) = self
            .answer
            .as_mut()
            .map(|answer| answer.poll_unpin(context))
        else {
            return Poll::Pending;
        };
        self.answer = None;
        Poll::Ready(outcome)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.answer.is_some() {
            self.object
                .notify(&self.run, RunInput::CallerLeft(self.call));
        }
    }
}
