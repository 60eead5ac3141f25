//! Finds the files that the patterns choose.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsString,
    fmt::Display,
    fs::{self, Metadata},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use runwarden::protocol::{check_artifact_name, limits};

use super::{
    parcel::Parcel,
    pattern::Pattern,
    warnings::{Code, Warnings},
    workspace::Workspace,
};

/// How many links to folders one path may lead through. Links among packages would otherwise
/// multiply the work without bound.
const MOST_LINKS: u32 = 2;

/// Returns the files in the order of the patterns, so that a limit cuts off the later ones.
/// `reserved` is a name, and a place under the limit, that is kept for another file.
pub fn find(
    workspace: &Workspace,
    patterns: &[Pattern],
    reserved: Option<&str>,
    warnings: &Warnings,
) -> Vec<Parcel> {
    let mut search = Search {
        workspace,
        patterns,
        warnings,
        seen: HashSet::new(),
        names: reserved.into_iter().map(str::to_owned).collect(),
        found: Vec::new(),
        bytes: 0,
        too_many: Vec::new(),
    };
    let top = Place {
        inside: PathBuf::new(),
        real: workspace.root.clone(),
        links: 0,
    };
    for pattern in patterns.iter().filter(|pattern| !pattern.excludes) {
        let is_chosen = pattern.is_whole_folder(&workspace.root);
        if !search.enter(pattern, &top, is_chosen) {
            let root = workspace.root.display();
            warnings.add(
                Code::NoMatch,
                format!("`{pattern}` matches no file in {root}"),
            );
        }
    }
    if let Some(first) = search.too_many.first() {
        let message = format!(
            "a run may have {} artifacts; left out: {}, starting with {first:?}",
            limits::ARTIFACTS,
            search.too_many.len(),
        );
        warnings.add(Code::Limit, message);
    }
    search.found
}

struct Place {
    /// The path from the working folder, as the patterns see it.
    inside: PathBuf,
    /// The whole path, without links.
    real: PathBuf,
    /// How many links were followed on the way.
    links: u32,
}

struct Search<'a> {
    workspace: &'a Workspace,
    patterns: &'a [Pattern],
    warnings: &'a Warnings,
    /// The paths that some pattern has already chosen.
    seen: HashSet<PathBuf>,
    names: HashSet<String>,
    found: Vec<Parcel>,
    bytes: u64,
    too_many: Vec<String>,
}

impl Search<'_> {
    /// Searches a folder, all of which is taken if it `is_chosen`. Returns whether anything in it
    /// matched, even if that could not be taken.
    fn enter(&mut self, pattern: &Pattern, folder: &Place, is_chosen: bool) -> bool {
        let names = fs::read_dir(&folder.real)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let names: BTreeSet<OsString> = match names {
            Ok(names) => names,
            Err(error) => {
                self.skip(&folder.real, error);
                return is_chosen;
            }
        };
        let mut has_match = false;
        for name in names {
            let place = Place {
                inside: folder.inside.join(&name),
                real: folder.real.join(&name),
                links: folder.links,
            };
            has_match |= self.visit(pattern, place, is_chosen);
        }
        has_match
    }

    fn visit(&mut self, pattern: &Pattern, mut place: Place, is_in_chosen: bool) -> bool {
        let root = &self.workspace.root;
        let leads_on = pattern.may_match_below(root, &place.inside);
        let chooses = |is_folder| is_in_chosen || pattern.matches(root, &place.inside, is_folder);
        if !(leads_on || chooses(true)) || !self.workspace.holds(&place.real) {
            return false;
        }
        let is_folder = place.real.is_dir();
        let is_chosen = chooses(is_folder);
        let is_excluded = (self.patterns.iter())
            .any(|other| other.excludes && other.matches(root, &place.inside, is_folder));
        if is_excluded || !(is_chosen || (is_folder && leads_on)) {
            return false;
        }
        match self.resolve(&mut place) {
            Ok(metadata) if metadata.is_dir() => return self.enter(pattern, &place, is_chosen),
            Ok(metadata) if metadata.is_file() => self.take(place, &metadata),
            Ok(_) => self.skip(&place.inside, "it is a pipe, a socket or a device"),
            Err(error) => self.skip(&place.inside, error),
        }
        is_chosen
    }

    /// Follows the place if it is a link that may be followed.
    fn resolve(&self, place: &mut Place) -> io::Result<Metadata> {
        let metadata = place.real.symlink_metadata()?;
        if !metadata.is_symlink() {
            return Ok(metadata);
        }
        let refuse = |why| Err(io::Error::other(format!("it is a link {why}")));
        let Ok(target) = place.real.canonicalize() else {
            return refuse("that leads nowhere");
        };
        if !self.workspace.holds(&target) {
            return refuse("that leads out of the working folder");
        }
        if place.real.starts_with(&target) {
            return refuse("to a folder that holds it");
        }
        if target.is_dir() && place.links == MOST_LINKS {
            return refuse("behind too many others");
        }
        place.links += 1;
        place.real = target;
        place.real.symlink_metadata()
    }

    fn take(&mut self, place: Place, metadata: &Metadata) {
        if !self.seen.insert(place.inside.clone()) {
            return;
        }
        let name = name_of(&place.inside);
        if let Err(why) = check_artifact_name(&name) {
            return self.skip(&place.inside, format_args!("its name {why}"));
        }
        if self.names.contains(&name) {
            return self.skip(&place.inside, "another artifact has its name");
        }
        if self.names.len() >= limits::ARTIFACTS {
            return self.too_many.push(name);
        }
        if metadata.len() > limits::ARTIFACT_BYTES - self.bytes {
            let message = format!(
                "{name:?} was left out: its {} bytes would take the run's artifacts past {} GiB",
                metadata.len(),
                limits::ARTIFACT_BYTES >> 30,
            );
            return self.warnings.add(Code::Limit, message);
        }
        if Path::new(&name) != place.inside {
            let message = format!(
                "{:?} is handed in as {name:?}: a name is UTF-8, without control characters or \
                 backslashes",
                place.inside
            );
            self.warnings.add(Code::Renamed, message);
        }
        self.bytes += metadata.len();
        self.names.insert(name.clone());
        self.found.push(Parcel::found(name, place.real, metadata));
    }

    fn skip(&self, path: &Path, why: impl Display) {
        let message = format!("{path:?} was left out: {why}");
        self.warnings.add(Code::Skipped, message);
    }
}

/// The path, with each byte that a name cannot hold written as `%XX`.
fn name_of(path: &Path) -> String {
    let escape = |bytes: &[u8]| -> String { bytes.iter().map(|b| format!("%{b:02X}")).collect() };
    let mut name = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() || c == '\\' {
                name += &escape(c.to_string().as_bytes());
            } else {
                name.push(c);
            }
        }
        name += &escape(chunk.invalid());
    }
    name
}
