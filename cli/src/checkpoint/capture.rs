//! Makes the archive of a checkpoint, on the local disk.

use std::{fs::File, io::Write, path::Path, time::Duration};

use anyhow::{Context, bail};
use tokio_util::sync::CancellationToken;

use super::{
    archive::{
        BASELINE, CONVERSATION,
        pack::{Failure, Flaws, Packer},
    },
    conversation::{Gathered, transcripts::plain_files},
    manifest::Manifest,
    places::Places,
    scan::Scan,
    warning::{self, Warning},
};

/// How often an archive is begun again because a file would not hold still.
const ATTEMPTS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(100);

pub struct Capture {
    pub places: Places,
    pub manifest: Manifest,
    pub conversation: Gathered,
    /// The most bytes that the archive may have.
    pub limit: u64,
}

pub enum Captured {
    Unchanged,
    TooLarge(Warning),
    Archive {
        /// It has no name, so it never outlives the supervisor.
        file: File,
        fingerprint: String,
        flaws: Vec<Warning>,
    },
}

impl Capture {
    /// Makes an archive in `scratch`, unless the fingerprint is still `known`.
    pub fn if_changed(
        &self,
        known: Option<&str>,
        scratch: &Path,
        token: &CancellationToken,
    ) -> anyhow::Result<Captured> {
        let seed = &self.conversation.seed;
        if let Some(known) = known
            && Scan::of(&self.places)?.fingerprint(seed) == known
        {
            return Ok(Captured::Unchanged);
        }
        let mut attempt = 1;
        loop {
            let file = tempfile::tempfile_in(scratch);
            let file = file.with_context(|| format!("cannot write to {}", scratch.display()))?;
            match self.write(&file, token) {
                Ok((scan, flaws)) => {
                    return Ok(Captured::Archive {
                        file,
                        fingerprint: scan.fingerprint(seed),
                        flaws: explain(&flaws),
                    });
                }
                Err(Failure::Unsteady(_)) if attempt < ATTEMPTS => {
                    std::thread::sleep(attempt * PAUSE)
                }
                Err(Failure::Unsteady(path)) => bail!("{path:?} kept changing while it was read"),
                Err(Failure::TooLarge) => return Ok(Captured::TooLarge(self.too_large()?)),
                Err(Failure::Io(error)) => {
                    let what = format!("cannot make its archive in {}", scratch.display());
                    return Err(error).context(what);
                }
            }
            attempt += 1;
        }
    }

    /// The conversation is read before the folder is listed. An agent that resumes it may then find
    /// more done than it remembers, but never less.
    pub fn write(
        &self,
        out: impl Write,
        token: &CancellationToken,
    ) -> Result<(Scan, Flaws), Failure> {
        let mut packer = Packer::start(out, self.limit, &self.manifest, token)?;
        let Gathered { shelf, names, .. } = &self.conversation;
        for name in names {
            packer.add_log(&Path::new(CONVERSATION).join(name), &shelf.join(name))?;
        }
        let baseline = &self.places.baseline;
        for name in plain_files(baseline, |_| true) {
            packer.add_log(&Path::new(BASELINE).join(&name), &baseline.join(&name))?;
        }
        let scan = Scan::of(&self.places);
        let scan = scan.map_err(|error| std::io::Error::other(format!("{error:#}")))?;
        scan.settle();
        packer.add_folder(&self.places.folder, &scan)?;
        Ok((scan, packer.finish()?))
    }

    fn too_large(&self) -> anyhow::Result<Warning> {
        let mut message = format!(
            "no checkpoint was saved: it would be larger than the limit of {} MiB. Have git ignore \
             what need not be saved",
            self.limit >> 20
        );
        let items = Scan::of(&self.places)?.items;
        if let Some(largest) = items.iter().max_by_key(|item| item.stamp.size) {
            message += &format!("; the largest file is {:?}", largest.path);
        }
        Ok(Warning::new(warning::TOO_LARGE, message))
    }
}

fn explain(flaws: &Flaws) -> Vec<Warning> {
    let changed = "files changed while the checkpoint was made";
    let warnings = [
        Warning::about_files(warning::CHANGED, changed, &flaws.changed),
        Warning::about_files(warning::SKIPPED, "the checkpoint lacks", &flaws.skipped),
    ];
    warnings.into_iter().flatten().collect()
}
