//! The conversations of the agent CLIs that keep each one in files of its own.

use std::{
    collections::HashMap,
    fs::{self, File},
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, ensure};
use serde::Deserialize;

use crate::{checkpoint::moves::Moves, files, homes::Homes, names};

/// Claude shortens a longer folder name. It also looks for a conversation in the other folders.
const CLAUDE_NAME_LENGTH: usize = 200;
/// The file in which Gemini notes the working folder that one of its folders belongs to.
const GEMINI_MARKER: &str = ".project_root";
/// Gemini's file names have only the start of a conversation's id.
const GEMINI_ID_LENGTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cli {
    Claude,
    Codex,
    Gemini,
}

/// One conversation's files. Their names are relative to a *shelf*: a folder of conversations.
pub struct Transcript<'a> {
    pub cli: Cli,
    pub homes: &'a Homes,
    pub id: &'a str,
}

impl Transcript<'_> {
    /// The shelf on which the conversation was last written, and its files there.
    pub fn find(&self) -> Option<(PathBuf, Vec<PathBuf>)> {
        let copies = self.shelves().into_iter().filter_map(|shelf| {
            let names = self.names_on(&shelf);
            let written = names.iter().map(|name| modified(&shelf.join(name))).max()?;
            Some((written, shelf, names))
        });
        copies.max().map(|(_, shelf, names)| (shelf, names))
    }

    /// Copies the conversation from `source` to where the agent will look for it when it works in
    /// `folder`. A file that differs from its replacement is kept beside it, as `NAME.replaced`.
    pub fn install(&self, source: &Path, folder: &Path) -> anyhow::Result<()> {
        let names = self.names_on(source);
        ensure!(!names.is_empty(), "the checkpoint lacks its files");
        let shelf = self.shelf_for(folder)?;
        files::create_folder(&shelf)?;
        let copies = tempfile::tempdir_in(&shelf)?;
        let mut moves = Moves::default();
        for name in self.names_on(&shelf) {
            let present = shelf.join(&name);
            if !are_equal(&present, &source.join(&name)) {
                moves.rename(&present, &present.with_added_extension("replaced"))?;
            }
        }
        for (number, name) in names.iter().enumerate() {
            let target = shelf.join(name);
            let copy = copies.path().join(number.to_string());
            fs::copy(source.join(name), &copy)
                .with_context(|| format!("cannot write {target:?}"))?;
            files::create_folder(target.parent().unwrap_or(&shelf))?;
            if !target.exists() {
                moves.rename(&copy, &target)?;
            }
        }
        moves.keep();
        Ok(())
    }

    fn shelves(&self) -> Vec<PathBuf> {
        match self.cli {
            Cli::Claude => children(&self.homes.claude.join("projects")).collect(),
            Cli::Codex => vec![self.homes.codex.join("sessions")],
            Cli::Gemini => children(&self.homes.gemini.join("tmp"))
                .map(|project| project.join("chats"))
                .collect(),
        }
    }

    fn shelf_for(&self, folder: &Path) -> anyhow::Result<PathBuf> {
        Ok(match self.cli {
            Cli::Claude => {
                let path = folder.to_string_lossy();
                let letters = path.encode_utf16().map(|unit| match u8::try_from(unit) {
                    Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte),
                    _ => '-',
                });
                let name = String::from_iter(letters.take(CLAUDE_NAME_LENGTH));
                self.homes.claude.join("projects").join(name)
            }
            Cli::Codex => self.homes.codex.join("sessions"),
            Cli::Gemini => gemini_project(&self.homes.gemini, folder)?.join("chats"),
        })
    }

    /// This conversation's files on a shelf. Nothing else is ever saved or restored.
    fn names_on(&self, shelf: &Path) -> Vec<PathBuf> {
        // Codex sorts its files by date. The others have a folder for each conversation's subagents.
        let is_entered = |name: &Path| self.cli == Cli::Codex || name.starts_with(self.id);
        let mut names = plain_files(shelf, is_entered);
        names.retain(|name| self.owns(name));
        names
    }

    fn owns(&self, name: &Path) -> bool {
        let id = self.id;
        let file = name.file_name().unwrap_or_default().to_string_lossy();
        if self.cli != Cli::Codex && name.starts_with(id) {
            return !file.ends_with(".replaced");
        }
        let mut endings = [".jsonl", ".jsonl.zst", ".json"].into_iter();
        let Some(stem) = endings.find_map(|ending| file.strip_suffix(ending)) else {
            return false;
        };
        match self.cli {
            Cli::Claude => stem == id,
            Cli::Codex => stem.starts_with("rollout-") && stem.ends_with(&format!("-{id}")),
            Cli::Gemini => {
                let start = id.get(..GEMINI_ID_LENGTH).unwrap_or(id);
                stem.starts_with("session-") && stem.ends_with(&format!("-{start}"))
            }
        }
    }
}

/// Gemini's own folder for a working folder. It adopts a new one that has the right marker.
fn gemini_project(home: &Path, folder: &Path) -> anyhow::Result<PathBuf> {
    #[derive(Default, Deserialize)]
    struct Registry {
        projects: HashMap<String, String>,
    }

    let path = folder.to_string_lossy();
    let projects = home.join("tmp");
    let registry = fs::read(home.join("projects.json")).unwrap_or_default();
    let registry: Registry = serde_json::from_slice(&registry).unwrap_or_default();
    let registered = registry
        .projects
        .get(&*path)
        .map(|name| projects.join(name));
    let is_marked = |project: &PathBuf| {
        fs::read_to_string(project.join(GEMINI_MARKER)).is_ok_and(|owner| owner.trim() == path)
    };
    if let Some(known) = registered.or_else(|| children(&projects).find(is_marked)) {
        return Ok(known);
    }
    let project = projects.join(format!("runwarden-{}", names::hash(&path)));
    files::create_folder(&project)?;
    fs::write(project.join(GEMINI_MARKER), &*path)?;
    Ok(project)
}

/// The relative names of the plain files under `root`, in order. Links are not followed.
pub fn plain_files(root: &Path, is_entered: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut names = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = folder.join(entry.file_name());
            match entry.file_type() {
                Ok(kind) if kind.is_file() => names.push(name),
                Ok(kind) if kind.is_dir() && is_entered(&name) => folders.push(name),
                _ => {}
            }
        }
    }
    names.sort();
    names
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}

fn are_equal(one: &Path, other: &Path) -> bool {
    let digest = |path: &Path| File::open(path).and_then(files::sha256);
    digest(one).is_ok_and(|one| digest(other).is_ok_and(|other| one == other))
}
