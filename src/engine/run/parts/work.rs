//! Which tool calls, steps and subagents are open.

use super::work_event::WorkEvent;
use crate::{
    engine::{
        json,
        store::format::StoredWork,
        text::{cut, digest},
    },
    protocol::{
        OpenWork, Timestamp, WorkKind,
        ag_ui::{Edge, Span},
    },
};

/// These bound the size of the record.
const MOST_LISTED: usize = 64;
const LONGEST_NAME: usize = 128;

#[derive(Clone, Default)]
pub(crate) struct Work {
    listed: Vec<OpenWork>,
    /// How many opened while the list was full. They still hold off the `stall` clock.
    unlisted: u64,
}

impl Work {
    pub(super) fn restore(StoredWork { listed, unlisted }: StoredWork) -> Self {
        Self { listed, unlisted }
    }

    pub(super) fn stored(&self) -> StoredWork {
        StoredWork {
            listed: self.listed.clone(),
            unlisted: self.unlisted,
        }
    }

    pub fn listed(&self) -> &[OpenWork] {
        &self.listed
    }

    pub fn is_open(&self) -> bool {
        !self.listed.is_empty() || self.unlisted > 0
    }

    /// Takes account of an event that opens or closes work. It gives the name of what has closed.
    pub(super) fn observe(&mut self, event: &WorkEvent<'_>, now: Timestamp) -> Option<String> {
        let WorkEvent { span, edge, .. } = *event;
        if edge == Edge::Content {
            return None;
        }
        let [id, subagent, name] = [event.id, event.subagent, event.name]
            .map(|text| text.map(|text| shorten(&json::plain(text))));
        let subagent = if span == Span::Subagent {
            id.clone()
        } else {
            subagent
        };
        // A chunk without an id continues the call before it.
        let id = id.or_else(|| (edge != Edge::Chunk).then(String::new))?;
        // The record has no kind for a subagent, so it is listed as a step of its own.
        let kind = if span == Span::Tool {
            WorkKind::Tool
        } else {
            WorkKind::Step
        };
        let same_id = |work: &OpenWork| work.kind == kind && work.id == id;
        // The supervisor mends an agent's events before it sends them, but other agents' events come
        // as they are. So this is more forgiving than `ag_ui::Writer`: an end that does not name its
        // subagent still closes the newest work with that id.
        let position = (self.listed.iter())
            .rposition(|work| same_id(work) && work.subagent == subagent)
            .or_else(|| {
                self.listed
                    .iter()
                    .rposition(same_id)
                    .filter(|_| span != Span::Subagent)
            });
        match (edge, position) {
            (Edge::End, Some(_)) if span == Span::Subagent && subagent.is_some() => {
                self.listed.retain(|work| work.subagent != subagent);
            }
            (Edge::End, Some(position)) => return Some(self.listed.remove(position).name),
            (Edge::End, None) => self.unlisted = self.unlisted.saturating_sub(1),
            // Steps of one name may run side by side, but an id means one call or one subagent.
            (_, Some(_)) if span != Span::Step => {}
            _ if self.listed.len() < MOST_LISTED => self.listed.push(OpenWork {
                kind,
                name: name.unwrap_or_else(|| id.clone()),
                id,
                since: now,
                subagent,
            }),
            // Only a call's first chunk has its name, so this call has been counted.
            (Edge::Chunk, _) if name.is_none() => {}
            _ => self.unlisted += 1,
        }
        None
    }
}

/// Bounds a name and keeps it distinct from others with the same start.
fn shorten(name: &str) -> String {
    if name.len() <= LONGEST_NAME {
        return name.to_owned();
    }
    format!("{}…{}", cut(name, LONGEST_NAME - 20), digest(&[name], 8))
}
