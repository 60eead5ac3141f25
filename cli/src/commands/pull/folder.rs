//! Writes files below one folder, and nowhere else.
//!
//! Each step of a path is opened from the folder before it, and no link is followed. So not even a
//! link that appears during a download can lead a file away.

use std::{
    fs::{self, File},
    io,
    os::fd::OwnedFd,
    path::Path,
};

use anyhow::Context;
use runwarden::protocol::check_artifact_name;
use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, mkdirat, openat, renameat, statat, unlinkat},
    io::Errno,
};

use crate::names;

const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

pub struct Folder(OwnedFd);

/// Where one file belongs.
pub struct Place<'a> {
    folder: OwnedFd,
    name: &'a str,
}

/// A file under a temporary name. Dropping it deletes it.
pub struct Draft<'a> {
    place: Place<'a>,
    name: String,
}

impl Folder {
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        let opened = fs::create_dir_all(path).and_then(|()| File::open(path));
        let opened = opened.with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self(opened.into()))
    }

    /// Makes the folders on the way to an artifact.
    pub fn place<'a>(&self, artifact: &'a str) -> io::Result<Place<'a>> {
        check_artifact_name(artifact).map_err(|why| io::Error::other(format!("its name {why}")))?;
        let mut segments = artifact.split('/');
        // Git would run what an agent put in `.git/hooks` or `.git/config`.
        if (segments.clone()).any(|segment| segment.eq_ignore_ascii_case(".git")) {
            return Err(io::Error::other("nothing is written to a .git"));
        }
        let name = segments.next_back().unwrap_or(artifact);
        let mut folder = self.0.try_clone()?;
        for segment in segments {
            match mkdirat(&folder, segment, Mode::from(0o777)) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
            expect(&folder, segment, FileType::Directory)?;
            folder = openat(&folder, segment, NO_LINK | OFlags::DIRECTORY, Mode::empty())?;
        }
        expect(&folder, name, FileType::RegularFile)?;
        Ok(Place { folder, name })
    }
}

/// Fails if `name` is taken by something of another kind.
fn expect(folder: &OwnedFd, name: &str, kind: FileType) -> io::Result<()> {
    let found = match statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => return Ok(()),
        found => FileType::from_raw_mode(found?.st_mode),
    };
    let what = match found {
        _ if found == kind => return Ok(()),
        FileType::Symlink => "a link, and links are not followed",
        FileType::Directory => "a folder",
        FileType::RegularFile => "a file",
        _ => "a pipe, a socket or a device",
    };
    Err(io::Error::other(format!(
        "{name:?} is there already as {what}"
    )))
}

impl<'a> Place<'a> {
    /// The file that is there, if it has this size.
    pub fn existing(&self, size: u64) -> io::Result<Option<File>> {
        let flags = NO_LINK | OFlags::NONBLOCK;
        let file = match openat(&self.folder, self.name, flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            opened => File::from(opened?),
        };
        Ok((file.metadata()?.len() == size).then_some(file))
    }

    pub fn draft(self) -> io::Result<(Draft<'a>, File)> {
        let name = format!(".runwarden-{}.part", names::id());
        let flags = NO_LINK | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let file = openat(&self.folder, &name, flags, Mode::from(0o666))?;
        Ok((Draft { place: self, name }, file.into()))
    }
}

impl Draft<'_> {
    /// Gives the file its real name, in one step.
    pub fn finish(self) -> io::Result<()> {
        let Place { folder, name } = &self.place;
        Ok(renameat(folder, &self.name, folder, *name)?)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = unlinkat(&self.place.folder, &self.name, AtFlags::empty());
    }
}

#[cfg(test)]
mod tests {
    use std::{io::Write, os::unix::fs::symlink};

    use super::*;

    fn write(folder: &Folder, name: &str) -> io::Result<()> {
        let (draft, mut file) = folder.place(name)?.draft()?;
        file.write_all(b"new")?;
        draft.finish()
    }

    #[test]
    fn nothing_is_written_outside_the_folder() {
        let top = tempfile::tempdir().unwrap();
        let inside = top.path().join("inside");
        let outside = top.path().join("outside");
        let folder = Folder::create(&inside).unwrap();
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("file"), "old").unwrap();
        symlink(&outside, inside.join("to-folder")).unwrap();
        symlink(outside.join("file"), inside.join("to-file")).unwrap();
        symlink(outside.join("absent"), inside.join("to-nothing")).unwrap();
        fs::hard_link(outside.join("file"), inside.join("hard")).unwrap();
        write(&folder, "a b/é..txt").unwrap();
        write(&folder, "hard").unwrap();

        for (name, why) in [
            ("../outside/file", "relative path"),
            (outside.join("file").to_str().unwrap(), "relative path"),
            ("to-folder/file", "a link"),
            ("to-folder/new/file", "a link"),
            ("to-file", "a link"),
            ("to-nothing", "a link"),
            ("to-nothing/file", "a link"),
            ("a b", "a folder"),
            ("a b/é..txt/c", "a file"),
            ("x/.Git/config", ".git"),
        ] {
            let error = write(&folder, name).unwrap_err().to_string();
            assert!(error.contains(why), "{name}: {error}");
        }
        assert_eq!(fs::read(inside.join("a b/é..txt")).unwrap(), b"new");
        assert_eq!(fs::read(outside.join("file")).unwrap(), b"old");
        assert_eq!(fs::read_dir(outside).unwrap().count(), 1);
    }

    #[test]
    fn an_unfinished_file_leaves_the_old_one_and_nothing_else() {
        let top = tempfile::tempdir().unwrap();
        fs::write(top.path().join("file"), "old").unwrap();
        let folder = Folder::create(top.path()).unwrap();
        let (draft, mut file) = folder.place("file").unwrap().draft().unwrap();
        file.write_all(b"half").unwrap();
        drop(draft);
        assert_eq!(fs::read(top.path().join("file")).unwrap(), b"old");
        assert_eq!(fs::read_dir(top.path()).unwrap().count(), 1);
    }
}
