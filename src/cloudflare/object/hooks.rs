//! The app's async methods in a form that can be boxed, so that the object is compiled once.

use futures::future::LocalBoxFuture;

use crate::{
    BoxError, HostTools, Ruling, ToolOutput, Watchdog,
    protocol::{Record, RunError, ToolCall},
};

pub type Attempt<'a, T> = LocalBoxFuture<'a, Result<T, BoxError>>;

pub trait Hooks {
    fn consult<'a>(&'a self, run: &'a Record, error: RunError) -> Attempt<'a, Ruling>;
    fn clean_up<'a>(&'a self, run: &'a Record, thread_idle: bool) -> Attempt<'a, ()>;
}

impl<W: Watchdog> Hooks for W {
    fn consult<'a>(&'a self, run: &'a Record, error: RunError) -> Attempt<'a, Ruling> {
        Box::pin(self.fail_stalled_run(run, error))
    }

    fn clean_up<'a>(&'a self, run: &'a Record, thread_idle: bool) -> Attempt<'a, ()> {
        Box::pin(self.on_run_settled(run, thread_idle))
    }
}

pub trait Tools {
    fn execute<'a>(&'a self, call: &'a ToolCall) -> Attempt<'a, ToolOutput>;
}

impl<T: HostTools> Tools for T {
    fn execute<'a>(&'a self, call: &'a ToolCall) -> Attempt<'a, ToolOutput> {
        Box::pin(self.call(call))
    }
}
