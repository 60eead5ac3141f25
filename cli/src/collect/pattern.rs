//! A glob that chooses artifacts, as people write it.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    written: String,
    /// It began with `!`, and takes files away from what the others match.
    pub excludes: bool,
    /// It ended with `/`.
    only_folders: bool,
    /// The glob without `!`, and without empty and `.` segments. It may be absolute.
    path: PathBuf,
    glob: GlobMatcher,
    /// The segments before the first one that has a wildcard.
    base: PathBuf,
    /// The most segments that a match can have. `None` with `**`.
    depth: Option<usize>,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let text = written.trim();
        let excluded = text.strip_prefix('!');
        let text = excluded.unwrap_or(text);
        if text.is_empty() {
            return Err("an artifact's glob cannot be empty".to_owned());
        }
        let mut segments: Vec<_> = text.split('/').collect();
        segments.retain(|segment| !matches!(*segment, "" | "."));
        if segments.contains(&"..") || text.starts_with("~/") {
            return Err(format!(
                "{written:?} must stay in the working folder, without `..` or `~`"
            ));
        }
        let start = if text.starts_with('/') { "/" } else { "" };
        let path = format!("{start}{}", segments.join("/"));
        let glob = GlobBuilder::new(&path)
            .literal_separator(true)
            .empty_alternates(true)
            .build()
            .map_err(|error| format!("{written:?} is not a glob: {}", error.kind()))?;
        let plain = segments.iter().take_while(|part| !part.contains(SPECIAL));
        Ok(Self {
            written: written.to_owned(),
            excludes: excluded.is_some(),
            only_folders: text.ends_with('/'),
            glob: glob.compile_matcher(),
            base: [&start].into_iter().chain(plain).collect(),
            depth: (!path.contains("**")).then(|| Path::new(&path).iter().count()),
            path: path.into(),
        })
    }
}

impl Pattern {
    /// Whether `inside`, a path relative to `root`, matches. A name such as `[id].html` also
    /// matches itself, as it does in a shell.
    pub fn matches(&self, root: &Path, inside: &Path, is_folder: bool) -> bool {
        let path = self.comparable(root, inside);
        (is_folder || !self.only_folders) && (path == self.path || self.glob.is_match(&path))
    }

    /// Whether it names the working folder itself, as `.` does.
    pub fn is_whole_folder(&self, root: &Path) -> bool {
        self.comparable(root, Path::new("")) == self.path
    }

    /// Whether something below the folder `inside` could match.
    pub fn may_match_below(&self, root: &Path, inside: &Path) -> bool {
        let path = self.comparable(root, inside);
        let is_on_the_way = self.base.starts_with(&path) || path.starts_with(&self.base);
        is_on_the_way && self.depth.is_none_or(|most| path.iter().count() < most)
    }

    fn comparable(&self, root: &Path, inside: &Path) -> PathBuf {
        if self.path.is_absolute() {
            root.iter().chain(inside).collect()
        } else {
            inside.to_owned()
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        written.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.written
    }
}
