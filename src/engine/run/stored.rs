//! Builds a live run from its stored form, and the reverse.

use std::rc::Rc;

use super::{
    Calls, Collecting, Inbox, Launcher, Lifecycle, Meter, Presence, Run, RunLog, Settling, Watcher,
};
use crate::engine::{
    config::OwnLimits,
    store::{
        RunKey, StoredRun,
        format::{Spec, StoredProgress, StoredState},
    },
};

impl Run {
    /// A queued run.
    pub fn new(key: RunKey, spec: Spec, limits: OwnLimits) -> Self {
        let progress = StoredProgress::new(spec.started_at);
        let stored = StoredRun {
            key,
            spec: Rc::new(spec),
            state: StoredState::default(),
            progress,
        };
        Self {
            limits,
            ..Self::restore(stored)
        }
    }

    pub fn restore(
        StoredRun {
            key,
            spec,
            state,
            progress,
        }: StoredRun,
    ) -> Self {
        Self {
            key,
            lifecycle: Lifecycle::restore(&state, &progress),
            presence: Presence::restore(&state, &progress),
            log: RunLog::restore(&state, &progress),
            calls: Calls::restore(&spec.nonce, &progress),
            inbox: Inbox::restore(&spec.nonce, &state, &progress),
            launcher: Launcher::restore(&state),
            watcher: Watcher::restore(&state),
            meter: Meter::restore(&state),
            collecting: Collecting::restore(&state),
            settling: Settling::restore(&state),
            retried_as: state.retried_as,
            limits: OwnLimits {
                timeouts: state.timeouts,
                on_stall: state.on_stall,
                rescue: state.rescue,
            },
            streamed_finish: None,
            revision: state.revision,
            due: None,
            spec,
        }
    }

    pub fn stored(&self) -> StoredRun {
        let mut state = StoredState {
            timeouts: self.limits.timeouts.clone(),
            on_stall: self.limits.on_stall,
            rescue: self.limits.rescue,
            retried_as: self.retried_as.clone(),
            revision: self.revision,
            ..StoredState::default()
        };
        let mut progress = StoredProgress::new(self.spec.started_at);
        self.lifecycle.save(&mut state, &mut progress);
        self.presence.save(&mut state, &mut progress);
        self.log.save(&mut state, &mut progress);
        self.calls.save(&mut progress);
        self.inbox.save(&mut state);
        self.launcher.save(&mut state);
        self.watcher.save(&mut state);
        self.meter.save(&mut state);
        self.collecting.save(&mut state);
        self.settling.save(&mut state);
        StoredRun {
            key: self.key,
            spec: Rc::clone(&self.spec),
            state,
            progress,
        }
    }

    /// See [`Presence::keep_last_ping`].
    pub fn keep_last_ping(&mut self) {
        self.presence.keep_last_ping();
    }
}
