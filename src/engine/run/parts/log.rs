//! A run's log: its counters, the work that its events leave open, and adding to it.

use super::{repeats::Repeats, work::Work, work_event::WorkEvent};
use crate::{
    engine::{
        config::Config,
        fault::{Fault, Result},
        json,
        log::{AgentEvent, ROW_BYTES, Row},
        run::step::Step,
        store::format::{StoredProgress, StoredState},
        text::size,
    },
    protocol::{ErrorCode, Notice, OwnEvent, Seq},
};

#[derive(Clone)]
pub(crate) struct RunLog {
    /// Late events included.
    last_seq: Seq,
    bytes: u64,
    /// How many of the events are the agent's.
    offset: u64,
    /// How many events the agent is known to have produced, while that is more than `offset`.
    written: Option<u64>,
    late_events: u64,
    /// How many of the late events are the output of collecting.
    collect_events: u64,
    /// A shut log takes no more of the agent's events.
    is_shut: bool,
    work: Work,
    repeats: Repeats,
}

/// When an event came.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    BeforeEnd,
    Late,
    /// Late, but expected: the agent is handing in its files.
    WhileCollecting,
}

impl RunLog {
    pub fn restore(state: &StoredState, progress: &StoredProgress) -> Self {
        Self {
            last_seq: progress.last_seq,
            bytes: progress.bytes,
            offset: progress.offset,
            written: progress.written,
            late_events: progress.late_events,
            is_shut: state.log_shut,
            work: Work::restore(progress.work.clone()),
            collect_events: progress.collect_events,
            repeats: Repeats::restore(progress.repeats.clone()),
        }
    }

    pub fn save(&self, state: &mut StoredState, progress: &mut StoredProgress) {
        progress.last_seq = self.last_seq;
        progress.bytes = self.bytes;
        progress.offset = self.offset;
        progress.written = self.written;
        progress.late_events = self.late_events;
        progress.collect_events = self.collect_events;
        progress.work = self.work.stored();
        progress.repeats = self.repeats.stored();
        state.log_shut = self.is_shut;
    }

    pub fn last_seq(&self) -> Seq {
        self.last_seq
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn late_events(&self) -> u64 {
        self.late_events
    }

    pub fn work(&self) -> &Work {
        &self.work
    }

    pub fn repeats(&self) -> &Repeats {
        &self.repeats
    }

    pub fn forget_repeats(&mut self) {
        self.repeats.forget();
    }

    /// Whether the agent has gone on working after the run's end.
    pub fn has_late_output(&self) -> bool {
        self.late_events > self.collect_events
    }

    pub fn is_shut(&self) -> bool {
        self.is_shut
    }

    pub fn shut(&mut self) {
        self.is_shut = true;
    }

    pub fn close_all_work(&mut self) {
        self.work = Work::default();
        self.repeats = Repeats::default();
    }

    /// Notes that the agent has produced at least this many events.
    pub fn expect(&mut self, written: u64) {
        if written > self.offset {
            self.written = self.written.max(Some(written));
        }
    }

    /// Whether the agent has produced events that have not arrived.
    pub fn is_behind(&self) -> bool {
        self.written.is_some()
    }

    /// The events of a batch that are not stored yet. `offset` is how many came before the batch.
    pub fn new_events<'b, 'e>(
        &self,
        offset: Option<u64>,
        batch: &'b [AgentEvent<'e>],
    ) -> Result<&'b [AgentEvent<'e>]> {
        let offset = offset.unwrap_or(self.offset);
        let repeated = usize::try_from(self.offset.saturating_sub(offset)).unwrap_or(usize::MAX);
        let new = batch.get(repeated..).unwrap_or_default();
        if self.is_shut && (offset > self.offset || !new.is_empty()) {
            return Err(ErrorCode::Closed.because("the run's log is shut"));
        }
        self.check_no_gap(offset).map(|()| new)
    }

    pub fn check_no_gap(&self, offset: u64) -> Result<()> {
        let stored = self.offset;
        if offset <= stored {
            return Ok(());
        }
        let message = format!("offset {offset} leaves a gap: send the events from offset {stored}");
        Err(Fault {
            offset: Some(stored),
            ..ErrorCode::OffsetGap.because(message)
        })
    }

    /// Refuses `bytes` more if they would pass the log's limit.
    pub fn check_room(&self, bytes: usize, config: &Config) -> Result<()> {
        let limit = config.max_log_bytes;
        if bytes == 0 || self.bytes + bytes as u64 <= limit {
            return Ok(());
        }
        Err(ErrorCode::LogLimit.because(format!(
            "the run's log would pass its limit of {} (MAX_LOG_BYTES)",
            size(limit)
        )))
    }

    /// Adds one of the agent's events. `upcoming` is the size of it and the rest of its batch.
    pub fn append(
        &mut self,
        event: &AgentEvent<'_>,
        upcoming: usize,
        arrival: Arrival,
        step: &mut Step<'_>,
    ) {
        self.write(event.text, upcoming, step);
        self.offset += 1;
        self.written.take_if(|written| *written <= self.offset);
        if arrival != Arrival::BeforeEnd {
            self.late_events += 1;
            self.collect_events += u64::from(arrival == Arrival::WhileCollecting);
        } else if let Some(event) = WorkEvent::read(event) {
            let closed = self.work.observe(&event, step.now);
            self.repeats.observe(&event, closed, step.now);
        }
    }

    pub fn write_own(&mut self, event: &OwnEvent<'_>, step: &mut Step<'_>) {
        self.write(&json::to_string(event), 0, step);
    }

    pub fn write_notice(&mut self, notice: Notice<'_>, step: &mut Step<'_>) {
        self.write_own(&OwnEvent::Custom(notice), step);
    }

    /// Adds an event to the step's last row, or to a new one with room for `upcoming` bytes.
    pub fn write(&mut self, event: &str, upcoming: usize, step: &mut Step<'_>) {
        let event = json::one_line(event);
        self.last_seq = self.last_seq.plus(1);
        self.bytes += event.len() as u64;
        let rows = &mut step.output.rows;
        if rows
            .last()
            .is_none_or(|row| row.lines.len() + event.len() >= ROW_BYTES)
        {
            let lines = String::with_capacity(upcoming.min(ROW_BYTES).max(event.len() + 1));
            rows.push(Row {
                first: self.last_seq,
                count: 0,
                at: step.now,
                lines,
            });
        }
        if let Some(row) = rows.last_mut() {
            row.lines.push_str(&event);
            row.lines.push('\n');
            row.count += 1;
        }
    }
}
