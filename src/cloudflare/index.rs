//! The `RunIndex` object: summaries of all runs, for `GET /runs` alone.

use worker::Response;

use super::{
    http::{Request, no_content, reply_list},
    js::State,
    sql::{Database, DurableSql, INDEX_MIGRATIONS},
    time::now,
};
use crate::engine::{
    fault::{Fault, Result},
    index::IndexEntry,
    json,
};

/// The index's Durable Object.
pub struct Index(Database);

impl Index {
    /// Touches no storage.
    pub fn new(state: worker::State) -> Self {
        Self(Database::new(
            DurableSql::new(&State::of(state)),
            INDEX_MIGRATIONS,
        ))
    }

    /// A POST brings entries from a thread. A GET is the app's, and the router has admitted it.
    pub async fn fetch(&self, request: worker::Request) -> Response {
        let request = Request::new(request.inner());
        let result = match request.method.as_str() {
            "POST" => request.body().await.and_then(|body| self.store(&body)),
            _ => self.list(&request),
        };
        request.reply(result).await
    }

    fn store(&self, body: &[u8]) -> Result<Response> {
        let entries: Vec<IndexEntry> =
            serde_json::from_str(json::utf8(body)?).map_err(Fault::unreadable)?;
        self.0
            .update_index(&entries, now())
            .map(|()| no_content(204))
    }

    fn list(&self, request: &Request) -> Result<Response> {
        let page = self.0.list_index(&request.query().filter()?)?;
        Ok(reply_list(&page, now()))
    }
}
