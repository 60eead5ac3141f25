//! Reading a run and its log. No read changes anything.

use std::borrow::Cow;

use super::Thread;
use crate::{
    engine::{
        access::{Audience, Credentials, admit},
        config::origin_of,
        fault::{Fault, Result},
        log::{LogEntry, Row},
        run::Run,
        store::{Document, Store, format::AgentInput},
        text::quote,
    },
    protocol::{Assignment, ErrorCode, Json, Record, Retry, RunId, Seq, Timestamp},
};

/// A stretch of a run's log.
pub(crate) struct Stretch {
    rows: Vec<Row>,
    after: Seq,
    /// The last event that the reader may have, whether or not it is in this stretch.
    pub end: Seq,
}

impl Stretch {
    pub fn entries(&self) -> impl Iterator<Item = LogEntry<'_>> {
        let entries = self.rows.iter().flat_map(Row::entries);
        entries
            .skip_while(|entry| entry.seq <= self.after)
            .take_while(|entry| entry.seq <= self.end)
    }
}

impl<S: Store> Thread<S> {
    pub fn find(&self, id: &RunId) -> Result<Option<Cow<'_, Run>>> {
        match self.in_memory(id) {
            Some(run) => Ok(Some(Cow::Borrowed(run))),
            None => Ok(self.store.run(id)?.map(Run::restore).map(Cow::Owned)),
        }
    }

    pub fn run(&self, id: &RunId) -> Result<Cow<'_, Run>> {
        self.find(id)?.ok_or_else(Fault::no_run)
    }

    /// Admits a request about a run, or says why not.
    pub fn admit(&self, id: &RunId, audience: Audience, given: &Credentials) -> Result<()> {
        let run = self.find(id)?;
        let tokens = run.as_ref().map(|run| &run.spec().tokens);
        admit(audience, given, &self.app.config.auth, tokens)?;
        tokens.map(drop).ok_or_else(Fault::no_run)
    }

    /// MCP's guard against DNS rebinding. It compares a browser's `Origin` with the bridge's
    /// address as the agent was given it, since the request's own host could be the attacker's.
    pub fn admit_origin(&self, id: &RunId, origin: &str) -> Result<()> {
        let config = &self.app.config;
        let own = origin_of(&self.run(id)?.url(config, "_bridge"));
        if config.allows_origin(origin) || own.is_some_and(|own| own.eq_ignore_ascii_case(origin)) {
            return Ok(());
        }
        let message = format!("the origin {} is not in ALLOWED_ORIGINS", quote(origin));
        Err(ErrorCode::ForbiddenOrigin.because(message))
    }

    pub(super) fn agent_input(&self, run: &Run) -> Result<AgentInput> {
        let text = self.store.document(run.key(), Document::AgentInput)?;
        serde_json::from_str(text.as_deref().unwrap_or("{}")).map_err(Fault::unreadable)
    }

    pub fn record(&self, id: &RunId, now: Timestamp) -> Result<Record> {
        Ok(self.run(id)?.record(&self.app.config, now))
    }

    /// The record as `/runs/:id` gives it, to the app or to a viewer.
    pub fn show(
        &self,
        id: &RunId,
        is_viewer: bool,
        with_verdict: bool,
        now: Timestamp,
    ) -> Result<Record> {
        let config = &self.app.config;
        let run = self.run(id)?;
        let mut record = if is_viewer {
            run.record(config, now)
        } else {
            run.apps_record(config, now)
        };
        if with_verdict {
            record.verdict = Some(run.verdict(&record, config, &*self.app.judge, now));
        }
        Ok(record)
    }

    pub fn assignment(&mut self, id: &RunId, now: Timestamp) -> Result<Assignment> {
        let tools = self.catalog(id)?.names();
        let run = self.run(id)?;
        let messages = self
            .agent_input(&run)?
            .messages
            .unwrap_or_else(|| Json::of(&[(); 0]));
        Ok(Assignment {
            run: run.record(&self.app.config, now),
            messages,
            tools,
            secrets: run.spec().secrets.clone(),
            files: Some(self.app.config.has_files),
            retry: run.spec().retry.as_ref().map(|retry| Retry {
                first_run_id: retry.first.clone(),
                carried: retry.carried,
            }),
        })
    }

    /// The events after `after` until `end`, up to about `bytes`, and at least one if there is any.
    pub fn stretch(&self, run: &Run, after: Seq, end: Seq, bytes: usize) -> Result<Stretch> {
        let rows = if after < end {
            self.store.rows(run.key(), after.plus(1)..=end, bytes)?
        } else {
            Vec::new()
        };
        let stretch = Stretch { rows, after, end };
        if after < end && stretch.entries().next().is_none() {
            return Err(Fault::unreadable(format!(
                "the event after {after} is missing"
            )));
        }
        Ok(stretch)
    }

    /// The JSON text of an `EventPage`. Events are copied into it without being parsed.
    pub fn event_page(
        &self,
        id: &RunId,
        mut after: Seq,
        late: bool,
        limit: usize,
    ) -> Result<String> {
        const PAGE_BYTES: usize = 4 << 20;

        let run = self.run(id)?;
        let end = run.last_seq(late);
        let last = end.min(after.plus(limit));
        let mut page = r#"{"events":["#.to_owned();
        let empty = page.len();
        'page: while after < last {
            let stretch = self.stretch(&run, after, last, PAGE_BYTES)?;
            page.reserve(
                stretch
                    .rows
                    .iter()
                    .map(Row::framed_bytes)
                    .sum::<usize>()
                    .min(PAGE_BYTES),
            );
            for entry in stretch.entries() {
                if page.len() > empty {
                    if page.len() + entry.chunk.len() > PAGE_BYTES {
                        break 'page;
                    }
                    page.push(',');
                }
                entry.write_to(&mut page);
                after = entry.seq;
            }
        }
        page.push_str(if after < end {
            r#"],"more":true}"#
        } else {
            r#"],"more":false}"#
        });
        Ok(page)
    }
}
