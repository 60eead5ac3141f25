//! Notices an agent that makes the same few tool calls over and over, and gets the same results.
//!
//! Only hashes are kept, so memory does not grow with the calls' number or size.

use std::hash::Hasher;

use fnv::FnvHasher;

use super::work_event::WorkEvent;
use crate::{
    engine::{
        json,
        store::format::{Lane, StartedCall, StoredRepeats},
    },
    protocol::{
        Repetition, Timestamp,
        ag_ui::{Edge, Span},
    },
};

/// How many times in a row a cycle must come.
const TIMES: u32 = 10;
/// A cycle whose tools take this long is probably waiting for something, and must come more often.
const SLOW_CYCLE_MS: u64 = 10_000;
const SLOW_TIMES: u32 = 100;
/// Past these, the oldest is forgotten. That can hide a loop, but never invents one.
const MOST_OPEN: usize = 32;
const MOST_LANES: usize = 16;

#[derive(Clone, Default)]
pub(crate) struct Repeats(StoredRepeats);

impl Repeats {
    pub(super) fn restore(stored: StoredRepeats) -> Self {
        Self(stored)
    }

    pub(super) fn stored(&self) -> StoredRepeats {
        self.0.clone()
    }

    /// How many tool calls have had a result, up to 255.
    pub fn finished_calls(&self) -> u8 {
        self.0.finished
    }

    /// The loop that the agent, or one of its subagents, is in.
    pub fn repetition(&self) -> Option<Repetition> {
        self.0.lanes.iter().find_map(|lane| {
            let (cycle, times) = lane.cycle()?;
            let tools = cycle.iter().map(|(_, _, name)| name.clone()).collect();
            Some(Repetition { tools, times })
        })
    }

    /// Whether the agent may have left every loop: it has been active since the last repeat, or has
    /// begun a different call. Its next result will tell.
    pub fn is_moving_on(&self, active_at: Timestamp) -> bool {
        self.0.lanes.iter().all(|lane| {
            lane.cycle().is_none_or(|(cycle, _)| {
                let begun = self
                    .0
                    .open
                    .iter()
                    .filter(|call| call.lane == lane.id && !call.overtaken);
                let is_different = |hash| cycle.iter().all(|(call, ..)| *call != short(hash));
                lane.repeated_at < Some(active_at)
                    || begun.filter_map(|call| call.hash).any(is_different)
            })
        })
    }

    /// Counts afresh, as after an interrupt.
    pub(super) fn forget(&mut self) {
        self.0.lanes.clear();
    }

    /// `closed` is the name of the work that the event has closed.
    pub(super) fn observe(
        &mut self,
        event: &WorkEvent<'_>,
        closed: Option<String>,
        now: Timestamp,
    ) {
        let id = event.id.map(hash_of);
        match (event.span, event.edge) {
            (Span::Subagent, Edge::End) => self.0.lanes.retain(|lane| Some(lane.id) != id),
            (Span::Tool, Edge::End) => self.finish(id, closed, event, now),
            // Different calls may have one summary. Once forgotten, this one matches nothing.
            (Span::Tool, _) if event.is_summary() => self.0.open.retain(|call| Some(call.id) != id),
            (Span::Tool, edge) => {
                let is_new = edge != Edge::Content && self.position(id).is_none();
                if let Some(id) = id.filter(|_| is_new) {
                    self.start(id, event, now);
                }
                self.add_arguments(id, event);
            }
            _ => {}
        }
    }

    fn position(&self, id: Option<u32>) -> Option<usize> {
        // A chunk without an id continues the call before it.
        (self.0.open.iter()).rposition(|call| id.is_none_or(|id| id == call.id))
    }

    fn start(&mut self, id: u32, event: &WorkEvent<'_>, now: Timestamp) {
        if self.0.open.len() >= MOST_OPEN {
            self.0.open.remove(0);
        }
        self.0.open.push(StartedCall {
            id,
            lane: event.subagent.map_or(0, hash_of),
            hash: None,
            overtaken: false,
            at: time_of(event, now),
        });
    }

    /// FNV goes byte by byte, so it does not matter where the arguments were split.
    fn add_arguments(&mut self, id: Option<u32>, event: &WorkEvent<'_>) {
        let call = self
            .position(id)
            .and_then(|position| self.0.open.get_mut(position));
        let delta = event.delta.map(without_quotes);
        let Some((call, delta)) = call.zip(delta.filter(|delta| !delta.is_empty())) else {
            return;
        };
        let mut hasher = call
            .hash
            .map_or_else(FnvHasher::default, FnvHasher::with_key);
        hasher.write(delta.as_bytes());
        call.hash = Some(hasher.finish());
    }

    fn finish(
        &mut self,
        id: Option<u32>,
        name: Option<String>,
        event: &WorkEvent<'_>,
        now: Timestamp,
    ) {
        self.0.finished = self.0.finished.saturating_add(1);
        let call = self
            .position(id)
            .map(|position| self.0.open.remove(position));
        let lane_id = call
            .as_ref()
            .map_or_else(|| event.subagent.map_or(0, hash_of), |call| call.lane);
        for other in &mut self.0.open {
            other.overtaken |= other.lane == lane_id;
        }
        let lanes = &mut self.0.lanes;
        let known = lanes.iter().position(|lane| lane.id == lane_id);
        let mut lane = known
            .map(|position| lanes.remove(position))
            .unwrap_or_default();
        // A call whose name, arguments or result are unknown matches nothing, so its lane starts afresh.
        let (
            Some(StartedCall {
                hash: Some(hash),
                at,
                ..
            }),
            Some(name),
            Some(content),
        ) = (call, name, event.content)
        else {
            return;
        };
        lane.id = lane_id;
        let took = time_of(event, now).0.saturating_sub(at.0);
        let result = hash_of(&name).rotate_left(16) ^ hash_of(content);
        lane.add((short(hash), result, name), took);
        lane.repeated_at = lane.cycle().map(|_| now);
        if lanes.len() >= MOST_LANES {
            lanes.remove(0);
        }
        lanes.push(lane);
    }
}

type FinishedCall = (u32, u32, String);

impl Lane {
    fn add(&mut self, (call, result, name): FinishedCall, took_ms: u64) {
        let mut earlier = self.recent.iter().rev();
        for (calls, ms) in &mut self.streaks {
            if earlier
                .next()
                .is_some_and(|earlier| (earlier.0, earlier.1) == (call, result))
            {
                *calls = calls.saturating_add(1);
                *ms = ms.saturating_add(took_ms);
            } else {
                *calls = 0;
                *ms = 0;
            }
        }
        if self.recent.len() >= self.streaks.len() {
            self.recent.remove(0);
        }
        let is_repeat = self.streaks.iter().any(|(calls, _)| *calls > 0);
        self.recent
            .push((call, result, if is_repeat { name } else { String::new() }));
    }

    /// The shortest cycle that has come often enough to be a loop, and how often that is.
    fn cycle(&self) -> Option<(&[FinishedCall], u32)> {
        (1..).zip(self.streaks).find_map(|(length, (calls, ms))| {
            let times = calls / length + 1;
            // The mean decides, so that one quick answer does not make a loop of patient polling.
            let cycle_ms = ms.saturating_mul(length.into()).checked_div(calls.into())?;
            let needed = if cycle_ms < SLOW_CYCLE_MS {
                TIMES
            } else {
                SLOW_TIMES
            };
            let cycle = self
                .recent
                .get(self.recent.len().checked_sub(length as usize)?..)?;
            (times >= needed).then_some((cycle, times))
        })
    }
}

/// A backlog arrives all at once, so the event's own time is better than that of its arrival.
fn time_of(event: &WorkEvent<'_>, now: Timestamp) -> Timestamp {
    json::amount(event.timestamp).map_or(now, |ms| Timestamp(ms as u64))
}

fn without_quotes(text: &str) -> &str {
    let inner = text
        .strip_prefix('"')
        .and_then(|text| text.strip_suffix('"'));
    inner.unwrap_or(text)
}

fn hash_of(text: &str) -> u32 {
    let mut hasher = FnvHasher::default();
    hasher.write(text.as_bytes());
    short(hasher.finish())
}

fn short(hash: u64) -> u32 {
    (hash ^ (hash >> 32)) as u32
}
