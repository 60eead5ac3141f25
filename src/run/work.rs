//! Which tool calls and steps are open.

use serde::{Deserialize, Serialize};

use crate::{
    json,
    log::{Event, Kind},
    protocol::{OpenWork, Timestamp, WorkKind},
    text::{cut, digest},
};

/// These bound what every log row carries.
const MOST_LISTED: usize = 64;
const LONGEST_NAME: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Work {
    listed: Vec<OpenWork>,
    /// How many opened while the list was full. They still hold off the `stall` clock.
    unlisted: u64,
}

impl Work {
    pub fn listed(&self) -> &[OpenWork] {
        &self.listed
    }

    pub fn is_open(&self) -> bool {
        !self.listed.is_empty() || self.unlisted > 0
    }

    pub(super) fn observe(&mut self, event: &Event<'_>, now: Timestamp) {
        let (kind, keys) = match event.kind {
            Kind::ToolStart | Kind::ToolChunk | Kind::ToolResult => {
                (WorkKind::Tool, ["toolCallId", "toolCallName", "toolName"])
            }
            Kind::StepStart | Kind::StepFinish => (WorkKind::Step, ["stepName", "", ""]),
            _ => return,
        };
        let [id, name, other_name] =
            json::members(event.text, keys).map(|text| text.filter(|text| *text != "null"));
        // A chunk without an id continues the call before it.
        let Some(id) = id.or((event.kind != Kind::ToolChunk).then_some("")) else {
            return;
        };
        let id = shorten(&json::plain(id));
        let name = name.or(other_name);
        let position = self
            .listed
            .iter()
            .rposition(|work| work.kind == kind && work.id == id);
        match (event.kind, position) {
            (Kind::ToolResult | Kind::StepFinish, Some(position)) => {
                drop(self.listed.remove(position))
            }
            (Kind::ToolResult | Kind::StepFinish, None) => {
                self.unlisted = self.unlisted.saturating_sub(1)
            }
            (Kind::ToolStart | Kind::ToolChunk, Some(_)) => {}
            _ if self.listed.len() < MOST_LISTED => {
                let name = name.map_or_else(|| id.clone(), |name| shorten(&json::plain(name)));
                self.listed.push(OpenWork {
                    kind,
                    id,
                    name,
                    since: now,
                    subagent: None,
                });
            }
            // Only a call's first chunk has its name.
            (Kind::ToolChunk, None) if name.is_none() => {}
            _ => self.unlisted += 1,
        }
    }
}

/// Bounds a name and keeps it distinct from others with the same start.
fn shorten(name: &str) -> String {
    if name.len() <= LONGEST_NAME {
        return name.to_owned();
    }
    format!("{}…{}", cut(name, LONGEST_NAME - 20), digest(&[name], 8))
}
