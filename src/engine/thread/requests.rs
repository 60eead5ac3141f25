//! Shares out the object's outgoing requests between launches, HTTP tools and webhooks.
//!
//! Cloudflare lets six requests wait for a reply's headers at once, and queues the rest with their
//! time limits running. Here they queue before any limit starts, and one is left for webhooks.
//! What an app's own Rust tools and hooks fetch is not seen here, and takes from the same six.
//! Requests to a service binding do not count towards the six, so they never wait.

use super::{Thread, commit::Transaction};
use crate::engine::{config::Target, run::Run, store::Store};

/// For launches and tools together. The sixth request is the webhooks'.
const SHARED_REQUESTS: usize = 5;
/// Leaves a launch room beside slow tools.
const TOOL_REQUESTS: usize = 4;

impl<S: Store> Thread<S> {
    pub(super) fn start_requests(&mut self, transaction: &mut Transaction) {
        let now = self.now;
        for key in self.keys(&|run| run.launcher().is_ready(now)) {
            let (launches, tools) = self.open_requests();
            if !is_url(&self.app.config.runner) || launches + tools < SHARED_REQUESTS {
                self.touch(transaction, key, Run::handle_room_to_launch);
            }
        }
        // The call that has waited longest goes first, whichever run made it.
        while let Some((_, key)) = (self.runs.values())
            .filter_map(|run| Some((run.calls().queued_since()?, run.key())))
            .min()
        {
            let (launches, tools) = self.open_requests();
            if tools >= TOOL_REQUESTS
                || (is_url(&self.app.config.tools) && launches + tools >= SHARED_REQUESTS)
            {
                return;
            }
            self.touch(transaction, key, Run::handle_room_to_call);
        }
    }

    /// How many launches, and how many tool calls, are waiting for an answer from a URL.
    fn open_requests(&self) -> (usize, usize) {
        let config = &self.app.config;
        let runs = self.runs.values();
        let launches = runs
            .clone()
            .filter(|run| is_url(&config.runner) && run.launcher().in_flight().is_some());
        let tools = runs
            .filter(|_| is_url(&config.tools))
            .map(|run| run.calls().executing_http());
        (launches.count(), tools.sum())
    }
}

fn is_url(target: &Option<Target>) -> bool {
    matches!(target, Some(Target::Url(..)))
}
