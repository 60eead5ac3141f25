//! Who is waiting for each call: requests that are connected to it, or an agent that has parked it.
//!
//! No request is open for a parked call, so the object can hibernate while a person decides. The
//! agent sees the count of `wakeups` rise in its acks, and then asks again.

use super::Calls;
use crate::{engine::bridge::CallNumber, protocol::Timestamp};

#[derive(Clone, Copy)]
pub(super) enum Callers {
    Connected(u32),
    NoneSince(Timestamp),
}

impl Calls {
    /// How many times a parked call has stopped being parked without its caller's doing.
    pub fn wakeups(&self) -> u32 {
        self.wakeups
    }

    /// How many calls have no answer yet and are not parked.
    pub fn unparked(&self) -> usize {
        self.open.iter().filter(|call| !call.parked).count()
    }

    /// Whether a call has nobody waiting for it. Only memory knows for how long.
    pub fn has_unattended(&self) -> bool {
        let mut unparked = self.open.iter().filter(|call| !call.parked);
        unparked.any(|call| matches!(self.callers.get(&call.number), Some(Callers::NoneSince(_))))
    }

    /// Whether the call waits for approval or for the app's answer.
    pub fn is_waiting(&self, number: CallNumber) -> bool {
        self.find(number).is_some_and(|call| call.is_waiting())
    }

    /// A request has connected to the call, which is then no longer parked.
    pub fn note_caller_joined(&mut self, number: CallNumber) {
        let Some(call) = self.open.iter_mut().find(|call| call.number == number) else {
            return;
        };
        call.parked = false;
        let others = match self.callers.get(&number) {
            Some(Callers::Connected(count)) => *count,
            _ => 0,
        };
        self.callers.insert(number, Callers::Connected(others + 1));
    }

    pub fn note_caller_left(&mut self, number: CallNumber, now: Timestamp) {
        if let Some(callers) = self.callers.get_mut(&number) {
            *callers = match *callers {
                Callers::Connected(count) if count > 1 => Callers::Connected(count - 1),
                _ => Callers::NoneSince(now),
            };
        }
    }

    /// Lets a connected request go, while its caller goes on waiting. False if the call does not
    /// wait for a person.
    pub fn park(&mut self, number: CallNumber, now: Timestamp) -> bool {
        let mut waiting = self.open.iter_mut().filter(|call| call.is_waiting());
        let Some(call) = waiting.find(|call| call.number == number) else {
            return false;
        };
        call.parked = true;
        self.note_caller_left(number, now);
        true
    }

    /// The agent is lost. If it comes back, the wakeup makes it ask for its calls again.
    pub fn unpark_all(&mut self, now: Timestamp) {
        let parked = self.open.iter().filter(|call| call.parked);
        for number in parked.map(|call| call.number).collect::<Vec<_>>() {
            self.wake_caller(number, now);
        }
    }

    /// Tells the agent to ask again, if it has parked this call.
    pub(super) fn wake_caller(&mut self, number: CallNumber, now: Timestamp) {
        let mut parked = self.open.iter_mut().filter(|call| call.parked);
        let Some(call) = parked.find(|call| call.number == number) else {
            return;
        };
        call.parked = false;
        self.wakeups += 1;
        if !matches!(self.callers.get(&number), Some(Callers::Connected(_))) {
            self.callers.insert(number, Callers::NoneSince(now));
        }
    }
}
