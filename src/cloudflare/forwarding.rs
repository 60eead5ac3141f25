//! What the router and an object agree on about creating a run, and about files.
//!
//! A deploy reaches the router before it reaches busy objects, so each must understand the other's
//! release. These headers are therefore a released format. Every other request is passed on as it came.

use wasm_bindgen::JsValue;

use super::{http::Request, route::Route};
use crate::{
    engine::{
        fault::{Fault, Result},
        thread::NewRun,
    },
    protocol::ErrorCode,
};

pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
/// From the router: the thread of a new run whose request names none.
pub const THREAD_HEADER: &str = "runwarden-new-thread";
/// From the router, before it stores a part: the part's length.
pub const PART_BYTES: &str = "runwarden-part-bytes";
/// From the router, afterwards: the bucket's tag for the part.
pub const PART_TAG: &str = "runwarden-part-tag";
/// From the router, afterwards: the bucket has lost the upload.
pub const PART_LOST: &str = "runwarden-part-lost";
/// From the object: the key in the bucket that a part or a download is for.
pub const OBJECT: &str = "runwarden-object";
/// From the object: the bucket's name for the upload that a part is for.
pub const MULTIPART: &str = "runwarden-multipart";
/// From the object: the offset and the length of a download, with a space between them.
pub const SPAN: &str = "runwarden-span";

/// The router reads this in order to find the thread, and the object in order to create the run.
pub fn new_run(request: &Request, body: &[u8]) -> Result<NewRun> {
    match request.route()? {
        Route::AgUi => NewRun::from_ag_ui(body),
        _ => NewRun::from_runs(body, request.name_header(IDEMPOTENCY_KEY)?.as_deref()),
    }
}

pub fn unreachable(error: JsValue) -> Fault {
    ErrorCode::Unavailable.because(format!(
        "the object could not be reached: {}",
        Fault::from(error).message
    ))
}
