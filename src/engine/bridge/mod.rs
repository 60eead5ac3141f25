//! Host tools: the [`HostTools`] trait, a run's catalog of tools, and MCP.

mod call;
mod catalog;
pub(crate) mod mcp;
mod outcome;

pub(crate) use call::{CallNumber, Decision, Execution, HTTP_TOOL_LIMIT, StoredCall};
pub(crate) use catalog::{Catalog, Executor, check_args, check_tools};
pub(crate) use outcome::Outcome;

use crate::{
    BoxError,
    protocol::{Json, Tool, ToolCall},
};

/// Tools written in Rust, which every run's bridge offers beside the run's own.
///
/// ```
/// use runwarden::protocol::{Tool, ToolCall};
/// use runwarden::{BoxError, HostTools, ToolOutput};
///
/// struct Sums;
///
/// impl HostTools for Sums {
///     fn tools(&self) -> Vec<Tool> {
///         vec![Tool::new("sum", "Adds up `terms`").idempotent()]
///     }
///
///     async fn call(&self, call: &ToolCall) -> Result<ToolOutput, BoxError> {
///         #[derive(serde::Deserialize)]
///         struct Args {
///             terms: Vec<f64>,
///         }
///         let Args { terms } = call.args.parse()?;
///         Ok(ToolOutput::result(&terms.iter().sum::<f64>()))
///     }
/// }
/// ```
#[allow(
    async_fn_in_trait,
    reason = "Workers have one thread, so no future needs to be Send"
)]
pub trait HostTools: 'static {
    /// The tools. It is asked once each time an object wakes.
    fn tools(&self) -> Vec<Tool> {
        Vec::new()
    }

    /// Executes a call of one of them, which has been stored, and approved if need be.
    ///
    /// An error fails the call and is shown to the agent; the run goes on. The future is dropped
    /// if the call times out or is cancelled. It must not panic: that restarts every object in
    /// the isolate.
    async fn call(&self, call: &ToolCall) -> Result<ToolOutput, BoxError> {
        Err(format!("the tool {} has no implementation", call.name).into())
    }
}

/// No Rust host tools.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoHostTools;

impl HostTools for NoHostTools {}

/// What a Rust host tool returns.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolOutput(pub(crate) Outcome);

impl ToolOutput {
    /// Any JSON value. Over MCP it is one text block: a string as it is, anything else as JSON.
    pub fn result<T: serde::Serialize + ?Sized>(value: &T) -> Self {
        Self::of(value, Outcome::Result)
    }

    /// MCP content blocks, such as images.
    pub fn content<T: serde::Serialize>(blocks: &[T]) -> Self {
        Self::of(blocks, Outcome::Content)
    }

    fn of<T: serde::Serialize + ?Sized>(value: &T, outcome: fn(Json) -> Outcome) -> Self {
        Self(match Json::try_of(value) {
            Ok(json) => outcome(json).or_error(),
            Err(error) => Outcome::Error(format!("the tool's result is not JSON: {error}")),
        })
    }
}
