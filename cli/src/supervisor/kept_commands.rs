//! Remembers the commands with `keep = true`, which outlive their run.
//!
//! The stages run again before each turn of a thread. A server from the turn before still holds its
//! port, so it is used again instead of being started a second time.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{config::Config, files, names, process::Family, state::KEPT};

#[derive(Serialize, Deserialize)]
pub struct Server {
    pub family: Family,
    /// The file that its output goes to.
    pub log: String,
}

/// Whether one of the config's kept commands is still running in the working folder `place`.
pub fn has_kept_command(state: &Path, place: &Path, config: &Config) -> bool {
    let numbered = config.commands.iter().zip(1..);
    let mut notes = numbered.map(|(command, number)| Note::of(state, place, number, &command.run));
    notes.any(|note| note.running().is_some())
}

/// The file about one command of the config, in one working folder.
pub struct Note {
    folder: PathBuf,
    name: String,
}

impl Note {
    pub fn of(state: &Path, place: &Path, number: usize, line: &str) -> Self {
        Self {
            folder: state.join(KEPT),
            name: names::hash(&format!("{}\0{number}\0{line}", place.display())) + ".json",
        }
    }

    /// What an earlier run started, if it is still running.
    pub fn running(&self) -> Option<Server> {
        let server: Server = files::load(&self.folder.join(&self.name)).ok()?;
        server.family.is_alive().then_some(server)
    }

    pub fn save(&self, server: &Server) -> anyhow::Result<()> {
        files::create_folder(&self.folder)?;
        files::save(&self.folder.join(&self.name), server)
    }
}
