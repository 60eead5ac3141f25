//! What a run does with the folder that it finds. There is no I/O here.
//!
//! A run may name the newest checkpoint as its parent only if its folder continues that checkpoint.
//! Otherwise two saves would push the thread's work out of both places that the coordinator keeps.

/// The folder as a run finds it, on a thread that has a checkpoint.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub is_empty: bool,
    /// The newest checkpoint was saved from this folder or restored into it.
    pub is_current: bool,
    /// Another live run works in it.
    pub is_in_use: bool,
    /// It belongs to `serve`, and not to a person.
    pub is_ours: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    /// Work on in it. It is at least as new as the checkpoint.
    Continue,
    Restore,
    /// Move what it holds aside, and restore.
    Replace,
    /// Work in it as it is, and save nothing.
    LeaveAlone,
}

pub fn decide(found: Found) -> Decision {
    if found.is_empty && !found.is_in_use {
        Decision::Restore
    } else if found.is_current {
        Decision::Continue
    } else if found.is_ours && !found.is_in_use {
        Decision::Replace
    } else {
        Decision::LeaveAlone
    }
}
