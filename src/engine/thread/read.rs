//! Reading a run and its log. No read changes anything.

use std::borrow::Cow;

use super::Thread;
use crate::{
    engine::{
        fault::{Fault, Result},
        json,
        log::{Entry, Row},
        run::Run,
        store::{Document, Store},
    },
    protocol::{Assignment, Record, RunId, Seq, Timestamp},
};

/// A stretch of a run's log.
pub(crate) struct Stretch {
    rows: Vec<Row>,
    after: Seq,
    /// The last event that the reader may have, whether or not it is in this stretch.
    pub end: Seq,
}

impl Stretch {
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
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
            None => Ok(self.store.run(id)?.map(Cow::Owned)),
        }
    }

    pub fn run(&self, id: &RunId) -> Result<Cow<'_, Run>> {
        self.find(id)?.ok_or_else(Fault::no_run)
    }

    pub fn record(&self, id: &RunId, now: Timestamp) -> Result<Record> {
        Ok(self.run(id)?.record(&self.app.config, now))
    }

    pub fn assignment(&self, id: &RunId, now: Timestamp) -> Result<Assignment> {
        let run = self.run(id)?;
        let input = self
            .store
            .document(run.key, Document::Input)?
            .unwrap_or_default();
        let [messages] = json::members(&input, ["messages"]);
        let messages = serde_json::from_str(messages.unwrap_or("[]")).map_err(Fault::unreadable)?;
        Ok(Assignment {
            run: run.record(&self.app.config, now),
            messages,
        })
    }

    /// The events after `after` until `end`, up to about `bytes`, and at least one if there is any.
    pub fn stretch(&self, run: &Run, after: Seq, end: Seq, bytes: usize) -> Result<Stretch> {
        let rows = if after < end {
            self.store.rows(run.key, after.plus(1)..=end, bytes)?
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

    /// The JSON text of an `EventPage`.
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
