//! What a hibernating WebSocket remembers of its role.
//!
//! A crash closes a socket, but a hibernating one can be woken by a newer release. So these names,
//! and the tags, are a released format.

use serde::{Deserialize, Serialize};

use crate::protocol::{RunId, Seq, is_default};

#[derive(Serialize, Deserialize)]
pub(crate) enum Attachment {
    Link(LinkAttachment),
    Tail(TailAttachment),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LinkAttachment {
    pub run: RunId,
    pub instance: Option<String>,
    /// The agent has asked to be told whether the run has a tail.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paces: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TailAttachment {
    pub run: RunId,
    /// The `lastSeq` that the viewer asked for.
    pub after: Seq,
    pub late: bool,
    /// Close the socket with 1013 once the log, as viewers get it, reaches this many bytes. The
    /// runtime cannot tell us how much is still unsent.
    pub allowance: u64,
}

pub(crate) fn link_tag(id: &RunId) -> String {
    format!("link {id}")
}

pub(crate) fn tail_tag(id: &RunId) -> String {
    format!("tail {id}")
}
