//! The warnings of collecting.

use std::sync::{Arc, Mutex};

use crate::sync::lock;

/// How many warnings of one code are given in full. A folder can hold thousands of bad files.
const MOST_OF_A_CODE: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    pub code: &'static str,
    pub message: String,
}

#[derive(Clone, Copy)]
pub enum Code {
    NoMatch,
    Skipped,
    Renamed,
    Changed,
    Limit,
    Unsent,
    DiffFailed,
    DiffIncomplete,
}

impl Code {
    fn as_str(self) -> &'static str {
        match self {
            Self::NoMatch => "artifact.no_match",
            Self::Skipped => "artifact.skipped",
            Self::Renamed => "artifact.renamed",
            Self::Changed => "artifact.changed",
            Self::Limit => "artifact.limit",
            Self::Unsent => "artifact.unsent",
            Self::DiffFailed => "diff.failed",
            Self::DiffIncomplete => "diff.incomplete",
        }
    }
}

/// Clones add to the same list.
#[derive(Clone, Default)]
pub struct Warnings(Arc<Mutex<Vec<Group>>>);

struct Group {
    code: &'static str,
    messages: Vec<String>,
    left_out: usize,
}

impl Warnings {
    /// Adds a warning, unless the same one is already there.
    pub fn add(&self, code: Code, message: String) {
        let code = code.as_str();
        let mut groups = lock(&self.0);
        match groups.iter_mut().find(|group| group.code == code) {
            Some(group) if group.messages.contains(&message) => {}
            Some(group) if group.messages.len() < MOST_OF_A_CODE => group.messages.push(message),
            Some(group) => group.left_out += 1,
            None => groups.push(Group {
                code,
                messages: vec![message],
                left_out: 0,
            }),
        }
    }

    pub fn take(&self) -> Vec<Warning> {
        let expand = |group: Group| {
            let code = group.code;
            let rest = (group.left_out > 0).then(|| format!("and {} more", group.left_out));
            let messages = group.messages.into_iter().chain(rest);
            messages.map(move |message| Warning { code, message })
        };
        lock(&self.0).drain(..).flat_map(expand).collect()
    }
}
