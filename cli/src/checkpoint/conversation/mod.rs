//! Takes one conversation out of an agent CLI's home, and puts it into another.
//!
//! Of an agent that is not known here, only the conversation's id travels. That is enough if the
//! agent keeps the conversation in the working folder or on a server.

mod opencode;
pub mod transcripts;

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
pub use opencode::Killed;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use transcripts::{Cli, Transcript};

use super::{Run, blocking, ledger::Ledger, manifest::Remembered, scan::Stamp};
use crate::files;

enum Keeper {
    Transcripts(Cli),
    Opencode,
    Unknown,
}

/// The files that hold a conversation.
#[derive(Default)]
pub struct Gathered {
    pub shelf: PathBuf,
    /// Relative to `shelf`.
    pub names: Vec<PathBuf>,
    /// Changes whenever the conversation, or what is known of it, does.
    pub seed: Vec<u8>,
    _export: Option<TempDir>,
}

impl Keeper {
    fn of(remembered: &Remembered) -> anyhow::Result<Self> {
        let keeper = match &*remembered.agent {
            "claude" => Self::Transcripts(Cli::Claude),
            "codex" => Self::Transcripts(Cli::Codex),
            "gemini" => Self::Transcripts(Cli::Gemini),
            opencode::PROGRAM => Self::Opencode,
            _ => return Ok(Self::Unknown),
        };
        // The id comes from an agent's output, and becomes a file's name or a command's argument.
        let id = &remembered.conversation.id;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        ensure!(
            id.starts_with(|c: char| c.is_ascii_alphanumeric()) && id.chars().all(is_plain),
            "{id:?} is not an id that {} gives a conversation",
            remembered.agent
        );
        Ok(keeper)
    }
}

pub(super) async fn gather(run: &Run, remembered: &Remembered) -> anyhow::Result<Gathered> {
    let id = remembered.conversation.id.clone();
    let mut digest = Sha256::new_with_prefix(serde_json::to_vec(remembered)?);
    let mut gathered = Gathered::default();
    match Keeper::of(remembered)? {
        Keeper::Transcripts(cli) => {
            let homes = run.places.homes.clone();
            let found = blocking::run(move |_| {
                let transcript = Transcript {
                    cli,
                    homes: &homes,
                    id: &id,
                };
                transcript.find()
            });
            (gathered.shelf, gathered.names) = found.await.with_context(|| {
                format!("{}'s files of it are not in its home", remembered.agent)
            })?;
            for name in &gathered.names {
                Stamp::of(&gathered.shelf.join(name).metadata()?).add_to(&mut digest);
            }
        }
        Keeper::Opencode => {
            let folder = tempfile::tempdir_in(run.ledger.scratch()?)?;
            let file = folder.path().join(opencode::EXPORT);
            opencode::export(&run.tree, &run.places.folder, &id, &file).await?;
            run.ledger.keep_export(remembered, &file);
            return exported(remembered, folder).await;
        }
        Keeper::Unknown => {}
    }
    gathered.seed = digest.finalize().to_vec();
    Ok(gathered)
}

/// The conversation as it was at its last export, for when a new one fails. Otherwise two such
/// failures would push out both of the checkpoints that hold it.
pub(super) async fn gather_earlier(
    ledger: &Ledger,
    latest: &Remembered,
) -> Option<(Remembered, Gathered)> {
    let folder = tempfile::tempdir_in(ledger.scratch().ok()?).ok()?;
    let earlier = ledger.link_export(&folder.path().join(opencode::EXPORT))?;
    if !earlier.is(&latest.agent, &latest.conversation) {
        return None;
    }
    let gathered = exported(&earlier, folder).await.ok()?;
    Some((earlier, gathered))
}

/// `folder` holds an export of OpenCode's.
async fn exported(remembered: &Remembered, folder: TempDir) -> anyhow::Result<Gathered> {
    let file = File::open(folder.path().join(opencode::EXPORT))?;
    let mut digest = Sha256::new_with_prefix(serde_json::to_vec(remembered)?);
    digest.update(blocking::run(move |_| files::sha256(file)).await?);
    Ok(Gathered {
        shelf: folder.path().to_owned(),
        names: vec![opencode::EXPORT.into()],
        seed: digest.finalize().to_vec(),
        _export: Some(folder),
    })
}

/// `source` holds the conversation's part of a checkpoint.
pub(super) async fn install(
    run: &Run,
    remembered: &Remembered,
    source: &Path,
) -> anyhow::Result<()> {
    match Keeper::of(remembered)? {
        Keeper::Transcripts(cli) => {
            let places = run.places.clone();
            let id = remembered.conversation.id.clone();
            let source = source.to_owned();
            blocking::run(move |_| {
                let transcript = Transcript {
                    cli,
                    homes: &places.homes,
                    id: &id,
                };
                transcript.install(&source, &places.folder)
            })
            .await
        }
        Keeper::Opencode => {
            let file = source.join(opencode::EXPORT);
            opencode::import(&run.tree, &run.places.folder, &file).await
        }
        Keeper::Unknown => Ok(()),
    }
}
