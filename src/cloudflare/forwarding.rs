//! What the router and an object agree on about a request to create a run.
//!
//! A deploy reaches the router before it reaches busy objects, so each must understand the other's
//! release. These headers are therefore a released format. Every other request is passed on as it came.

use super::{http::Request, route::Route};
use crate::engine::{fault::Result, thread::NewRun};

pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
/// From the router: the thread of a new run whose request names none.
pub const THREAD_HEADER: &str = "runwarden-new-thread";

/// The router reads this in order to find the thread, and the object in order to create the run.
pub fn new_run(request: &Request, body: &[u8]) -> Result<NewRun> {
    match request.route()? {
        Route::AgUi => NewRun::from_ag_ui(body),
        _ => NewRun::from_runs(body, request.name_header(IDEMPOTENCY_KEY)?.as_deref()),
    }
}
