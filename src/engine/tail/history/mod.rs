//! A thread's conversation across its runs, a page at a time.
//!
//! Nothing is stored for it: each page is made from the runs' opening messages and logs. Runs come
//! in order of creation, except that a retry follows the run that it replaces.

mod cursor;
mod openings;
mod page;
mod transcript;

use std::{borrow::Cow, mem};

use cursor::Cursor;
use openings::Openings;
use page::Page;
use transcript::Transcript;

use crate::{
    engine::{
        fault::Result,
        index::Filter,
        run::Run,
        store::{RunKey, Store},
        thread::Thread,
    },
    protocol::{Seq, ThreadPage},
};

/// About how much is read before other requests get a turn.
const STEP_BYTES: usize = 256 << 10;
/// After reading this much, a page ends at its next chance, however little it holds.
const PAGE_WORK_BYTES: usize = 16 << 20;
/// What loading a run counts as.
const RUN_BYTES: usize = 8 << 10;

/// One page in the making.
pub(crate) struct History {
    cursor: Cursor,
    page: Page,
    /// Set while a run's log is being read. It is then ahead of `cursor`.
    transcript: Option<Transcript>,
    /// The bytes that have been read for this page.
    work: usize,
}

enum Progress {
    Going,
    PageIsDone,
    ThreadIsDone,
}

impl History {
    pub fn new(cursor: Option<&str>) -> Result<Self> {
        let cursor = cursor.map_or(Some(Cursor::START), Cursor::read);
        Ok(Self {
            cursor: cursor.ok_or_else(Filter::bad_cursor)?,
            page: Page::default(),
            transcript: None,
            work: 0,
        })
    }

    /// Does a bounded part of the work. Call it until it gives the page. The thread may change
    /// between two calls.
    pub fn advance<S: Store>(&mut self, thread: &Thread<S>) -> Result<Option<ThreadPage>> {
        let until = self.work + STEP_BYTES;
        while self.work < until {
            let is_last = match self.step(thread)? {
                Progress::Going => continue,
                Progress::PageIsDone => false,
                Progress::ThreadIsDone => true,
            };
            // A run that has ended since it was passed still needs replaying.
            let passed = run_at(thread, self.cursor.active)?;
            let active = passed.as_deref().or(thread.oldest_live_run());
            return Ok(Some(ThreadPage {
                messages: mem::take(&mut self.page).finish(),
                active_run_id: active.map(|run| run.id().clone()),
                cursor: (!is_last).then(|| self.cursor.text()),
            }));
        }
        Ok(None)
    }

    fn step<S: Store>(&mut self, thread: &Thread<S>) -> Result<Progress> {
        if self.work >= PAGE_WORK_BYTES && self.transcript.is_none() {
            return Ok(Progress::PageIsDone);
        }
        self.work += RUN_BYTES;
        let cursor = self.cursor;
        match thread.run_from(cursor.run)? {
            Some(run) if run.key() == cursor.run => {
                return match cursor.after {
                    None => self.list_openings(thread, &run),
                    Some(after) => self.list_log(thread, &run, after),
                };
            }
            // The run at the cursor has been deleted.
            _ if cursor.run != cursor.place => self.cursor = cursor.next_place(),
            Some(next) => self.cursor = cursor.at(next.key()),
            None => return Ok(Progress::ThreadIsDone),
        }
        self.transcript = None;
        Ok(Progress::Going)
    }

    fn list_openings<S: Store>(&mut self, thread: &Thread<S>, run: &Run) -> Result<Progress> {
        if let Some(retry) = &run.spec().retry
            && thread.find(&retry.of)?.is_some()
        {
            self.cursor = self.cursor.next_place();
            return Ok(Progress::Going);
        }
        let previous = run_at(thread, self.cursor.previous)?;
        let openings = Openings {
            thread,
            run,
            previous: previous.as_deref(),
            work: &mut self.work,
        };
        if let Some(next) = openings.list(self.cursor.skip, &mut self.page)? {
            self.cursor.skip = next;
            return Ok(Progress::PageIsDone);
        }
        self.cursor = self.cursor.at_log_of(run.key());
        Ok(Progress::Going)
    }

    fn list_log<S: Store>(
        &mut self,
        thread: &Thread<S>,
        run: &Run,
        after: Seq,
    ) -> Result<Progress> {
        if run.ending().is_none() {
            self.cursor.active.get_or_insert(run.key());
            return self.leave(thread, run);
        }
        let cursor = self.cursor;
        let transcript =
            (self.transcript).get_or_insert_with(|| Transcript::new(run, cursor, after));
        let stretch = thread.stretch(run, transcript.after, run.last_seq(false), STEP_BYTES)?;
        for entry in stretch.entries() {
            transcript.read(thread, run, &entry, &mut self.page)?;
            self.work += entry.chunk.len();
            // Ending a page for the work alone helps only if the next has less to read.
            let has_worked_enough =
                self.work >= PAGE_WORK_BYTES && transcript.resume.after == Some(entry.seq);
            if transcript.can_stop() && (transcript.has_overflowed || has_worked_enough) {
                self.cursor = transcript.resume;
                return Ok(Progress::PageIsDone);
            }
        }
        if transcript.after < stretch.end {
            Ok(Progress::Going)
        } else if transcript.has_overflowed {
            self.cursor = transcript.resume;
            Ok(Progress::PageIsDone)
        } else {
            self.leave(thread, run)
        }
    }

    /// Moves on to the run's retry, whose opening messages are all repeats, or else to the next run.
    fn leave<S: Store>(&mut self, thread: &Thread<S>, run: &Run) -> Result<Progress> {
        self.transcript = None;
        self.cursor.previous = Some(run.key());
        let retry = run.retried_as().map(|id| thread.find(id)).transpose()?;
        self.cursor = match retry.flatten() {
            Some(retry) => self.cursor.at_log_of(retry.key()),
            None => self.cursor.next_place(),
        };
        Ok(Progress::Going)
    }
}

fn run_at<S: Store>(thread: &Thread<S>, key: Option<RunKey>) -> Result<Option<Cow<'_, Run>>> {
    let run = key.map(|key| thread.run_from(key)).transpose()?.flatten();
    Ok(run.filter(|run| Some(run.key()) == key))
}
