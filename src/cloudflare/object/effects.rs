//! Carries out what a thread asks for after an input.

use std::{rc::Rc, time::Duration};

use worker::{console_log, wasm_bindgen_futures::spawn_local};

use super::{Object, tasks::Abortable};
use crate::{
    cloudflare::{js, time::sleep},
    engine::{json, report::Report, thread::Effect},
    protocol::RunId,
};

/// This is under the 10 s after which an idle object hibernates.
const STAY_AWAKE: Duration = Duration::from_secs(5);

impl Object {
    pub(super) fn carry_out_effects(self: &Rc<Self>) {
        let asked = self.read(|thread, _| {
            Ok((
                thread.take_effects(),
                thread.deadline(),
                thread.must_stay_awake(),
            ))
        });
        let Ok((effects, deadline, must_stay_awake)) = asked else {
            return;
        };
        self.alarm.ring_by(deadline);
        let mut changed = Vec::new();
        for effect in effects {
            match effect {
                Effect::Logged(id, rows) => {
                    self.broadcast(&id, &rows);
                    self.sse_tails.wake(&id);
                }
                Effect::Changed(id) => changed.push(id),
                Effect::Answered(id, number, outcome) => {
                    self.running.abort(&id, Abortable::Call(number));
                    self.listeners.answer(&id, number, &outcome);
                }
                Effect::Start(id, task) => self.start(id, task),
                Effect::AbortStream(id) => self.running.abort(&id, Abortable::Stream),
                Effect::Deliver(recipient, mail) => self.deliver(recipient, mail),
                Effect::RemoveFiles(files) => self.remove_files(files),
                Effect::Report(report) => print(&report),
                Effect::Emptied => self.erase(),
            }
        }
        changed.iter().for_each(|id| self.tell_sockets(id));
        if must_stay_awake && !self.is_staying_awake.replace(true) {
            spawn_local(Rc::clone(self).stay_awake());
        }
    }

    fn tell_sockets(&self, id: &RunId) {
        let Ok(run) = self.read(|thread, _| Ok(thread.find(id)?.map(|run| run.into_owned())))
        else {
            return;
        };
        self.push_state(id, run.as_ref());
        self.finish_tails(id, run.as_ref());
        self.sse_tails.wake(id);
    }

    /// A pending timer keeps the object from hibernating.
    async fn stay_awake(self: Rc<Self>) {
        while self.read(|thread, _| Ok(thread.must_stay_awake())) == Ok(true) {
            sleep(STAY_AWAKE).await;
        }
        self.is_staying_awake.set(false);
    }

    /// Both deletions take effect at once. If they fail, all that is left is hidden from every read,
    /// and is removed when the object next wakes.
    fn erase(&self) {
        let unset = self.alarm.unset();
        let erased = js::settle(self.state.storage().delete_all());
        self.database.note_erased();
        spawn_local(async {
            let _ = (unset.await, erased.await);
        });
    }
}

pub fn print(report: &Report) {
    console_log!("{}", json::to_string(report));
}
