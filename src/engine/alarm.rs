//! When to set the object's one alarm. Setting it costs a row, so it is only ever moved to an
//! earlier time. An alarm that then rings early finds nothing due, and is set again.

use std::time::Duration;

use crate::{engine::retry::backoff, protocol::Timestamp};

/// An alarm this overdue has been dropped by the runtime, and is set again.
const OVERDUE: Duration = Duration::from_secs(60);
/// The longest wait before the alarm tries again after storage has failed it.
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub(crate) fn earliest(times: impl IntoIterator<Item = Option<Timestamp>>) -> Option<Timestamp> {
    times.into_iter().flatten().min()
}

/// What the alarm is set to. Each method that returns a time wants the alarm set to it.
#[derive(Clone, Copy, Default)]
pub(crate) struct AlarmPlan {
    setting: Setting,
    failures: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Setting {
    /// Storage has not been asked yet.
    #[default]
    Unknown,
    Unset,
    At(Timestamp),
    /// The handler is running, and sets the next alarm when it finishes.
    Ringing,
}

impl AlarmPlan {
    pub fn is_known(&self) -> bool {
        self.setting != Setting::Unknown
    }

    /// Notes what storage says that the alarm is set to.
    pub fn learn(&mut self, at: Option<Timestamp>) {
        self.setting = at.map_or(Setting::Unset, Setting::At);
    }

    pub fn ring_by(&mut self, deadline: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
        let deadline = deadline?;
        match self.setting {
            Setting::Ringing => None,
            Setting::At(at) if at <= deadline.max(now) && now.since(at) < OVERDUE => None,
            _ => {
                // Setting the time of the alarm that is ringing would count as that same alarm.
                let at = deadline.max(now + Duration::from_millis(1));
                self.setting = Setting::At(at);
                Some(at)
            }
        }
    }

    pub fn start_ringing(&mut self) {
        self.setting = Setting::Ringing;
    }

    /// The handler has done all that was due, and the thread next needs it at `deadline`.
    pub fn finish(&mut self, deadline: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
        *self = Self {
            setting: Setting::Unset,
            failures: 0,
        };
        self.ring_by(deadline, now)
    }

    /// The handler has failed. The runtime would retry only six times, so it sets its own retry.
    pub fn fail(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.setting = Setting::Unset;
        self.failures = self.failures.saturating_add(1);
        self.ring_by(Some(now + backoff(self.failures, LONGEST_RETRY)), now)
    }
}
