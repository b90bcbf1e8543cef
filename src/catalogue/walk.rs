//! The names below a directory as one caller sees them, and whether they still hold.
//!
//! An archive can have a million files, so a walk opens none, and has a `stat` only of links and
//! directories.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;

use super::date::{self, Period};
use super::name::FileName;
use super::prune;
use super::series::{Datasets, DatedFile};
use crate::base::{Error, Id, Result};
use crate::cache::{MetadataCache, Weigh};
use crate::store::watch::Watch;
use crate::store::{Archive, Caller, DirEntry, FileId, FileKind, Locality, ResolvedPath};

/// Even an empty one takes a watch, which the user's other programs need too.
const MIN_WEIGHT: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// Every CDF, at any depth.
    Everything,
    /// The same, but for the dated directories that lie well outside this period.
    Around(Period),
    /// The master files in the directory itself.
    Masters,
}

/// A directory that cannot be listed for a lasting reason, and may hold files of any dataset.
pub struct ListingFailure {
    /// Its path below the top directory.
    pub below: String,
    /// The dates that its path stands for, if any.
    pub period: Option<Period>,
    pub cause: Error,
}

pub struct Catalogue {
    pub datasets: Datasets,
    pub failures: Vec<ListingFailure>,
    pub locality: Locality,
    archive: Archive,
    caller: Caller,
    directories: Vec<ResolvedPath>,
    symlinks: Vec<DirectorySymlink>,
    watch: Box<dyn Watch>,
    weight: u64,
}

/// A link to a directory, or to nothing. No watch covers the way to its target.
struct DirectorySymlink {
    directory: usize,
    name: OsString,
    target: Option<(PathBuf, FileId)>,
}

/// Whether an error says something lasting of a name, and is no passing fault of the storage.
pub fn is_lasting(error: &Error) -> bool {
    error.is_unreachable() || error.is_damage() || error.leads_nowhere()
}

/// Such as `.Trash-1000`, `#recycle` and `@eaDir`, which are closed to users and hold no data.
fn is_system_directory(name: &str) -> bool {
    name.starts_with(['.', '#', '@', '$'])
        || ["lost+found", "System Volume Information"].contains(&name)
}

fn target_of(found: &Result<ResolvedPath>) -> Option<(PathBuf, FileId)> {
    found.as_ref().ok().map(|found| (found.path.clone(), found.stat.id))
}

impl Weigh for Catalogue {
    fn weight(&self) -> u64 {
        self.weight
    }
}

impl Catalogue {
    /// What lies below a directory now. `top` has just been resolved, so a renamed or replaced
    /// directory on the way to it leads to another catalogue.
    pub fn current(
        cache: &MetadataCache,
        caller: &Caller,
        archive: &Archive,
        top: &ResolvedPath,
        scope: Scope,
    ) -> Result<Arc<Self>> {
        let key = Id::of((caller, &archive.root, &archive.only, &top.path, top.stat.id, scope));
        cache.get_or_renew(key, Self::is_current, |_| Self::walk(caller, archive, top, scope))
    }

    /// Fails if `top` cannot be listed, or on a passing fault anywhere below it.
    fn walk(caller: &Caller, archive: &Archive, top: &ResolvedPath, scope: Scope) -> Result<Self> {
        let catalogue = Self {
            datasets: Datasets::default(),
            failures: Vec::new(),
            locality: top.store.locality(&top.path, &top.stat),
            archive: archive.clone(),
            caller: caller.clone(),
            directories: vec![top.clone()],
            symlinks: Vec::new(),
            watch: top.store.watch(),
            weight: 0,
        };
        let seen = HashSet::from_iter([top.path.clone()]);
        let prefixes = vec![String::new()];
        let mut walker = Walker { catalogue, scope, prefixes, seen, entries: Vec::new() };
        walker.run()?;
        if matches!(scope, Scope::Around(_)) && !walker.dates_are_trusted() {
            return Self::walk(caller, archive, top, Scope::Everything);
        }
        Ok(walker.finish())
    }

    /// Whether a new walk would find the same names.
    fn is_current(&self) -> bool {
        let leads_as_before = |symlink: &DirectorySymlink| {
            target_of(&self.child(symlink.directory, &symlink.name)) == symlink.target
        };
        let trusts_links = self.locality == Locality::Network;
        self.watch.is_current() && (trusts_links || self.symlinks.iter().all(leads_as_before))
    }

    /// Whether [`Self::is_current`] notices a write to one of its files.
    pub fn covers_files(&self) -> bool {
        self.watch.covers_files()
    }

    fn child(&self, directory: usize, name: &OsStr) -> Result<ResolvedPath> {
        self.archive.child(&self.caller, &self.directories[directory], name)
    }

    /// Resolves one of its files now, following any link.
    pub fn find(&self, entry: &DatedFile) -> Result<ResolvedPath> {
        self.child(entry.directory, &entry.file_name)
    }

    /// The directory that one of its files lies in.
    pub fn directory_of(&self, entry: &DatedFile) -> &ResolvedPath {
        &self.directories[entry.directory]
    }
}

struct Walker {
    catalogue: Catalogue,
    scope: Scope,
    /// Each directory's path below the top, with a `/` after it.
    prefixes: Vec<String>,
    /// Links can lead to one directory in ways that multiply.
    seen: HashSet<PathBuf>,
    entries: Vec<DatedFile>,
}

impl Walker {
    /// Goes level by level, so that a directory is known by its shortest path.
    fn run(&mut self) -> Result<()> {
        let mut level = 0..1;
        while !level.is_empty() {
            for (directory, names) in level.clone().zip(self.list(level.clone())?) {
                match names {
                    Ok(names) => {
                        names.into_iter().try_for_each(|name| self.add(directory, name))?
                    }
                    Err(error) if directory == 0 => return Err(error),
                    Err(error) => {
                        let below = self.prefixes[directory].trim_end_matches('/').into();
                        self.fail(below, error)?;
                    }
                }
            }
            if let Scope::Around(wanted) = self.scope {
                self.prune(level.end, wanted);
            }
            level = level.end..self.catalogue.directories.len();
        }
        Ok(())
    }

    /// Drops the directories from this number on that are not needed.
    fn prune(&mut self, first: usize, wanted: Period) {
        let is_needed = prune::needed(&self.prefixes[first..], wanted);
        let directories = self.catalogue.directories.split_off(first);
        let level = directories.into_iter().zip(self.prefixes.split_off(first));
        for ((directory, prefix), _) in level.zip(is_needed).filter(|&(_, is_needed)| is_needed) {
            self.catalogue.directories.push(directory);
            self.prefixes.push(prefix);
        }
    }

    /// Whether the files that were found show that directories are named for their dates.
    fn dates_are_trusted(&self) -> bool {
        let periods: Vec<_> = self.prefixes.iter().map(|prefix| prune::period_of(prefix)).collect();
        let is_misplaced = |entry: &DatedFile| match (entry.name.dates, periods[entry.directory]) {
            (Some(dates), Some(period)) => prune::is_misplaced(dates.start, period),
            _ => false,
        };
        let has_dated_file = self.entries.iter().any(|entry| entry.name.dates.is_some());
        has_dated_file && !self.entries.iter().any(is_misplaced)
    }

    fn finish(self) -> Catalogue {
        let count = self.entries.len() + self.prefixes.len() + self.catalogue.symlinks.len();
        let (datasets, weight) = (Datasets::of(self.entries), MIN_WEIGHT + 512 * count as u64);
        Catalogue { datasets, weight, ..self.catalogue }
    }

    fn list(&mut self, level: std::ops::Range<usize>) -> Result<Vec<Result<Vec<DirEntry>>>> {
        let Catalogue { archive, caller, directories, watch, locality, .. } = &mut self.catalogue;
        let directories = &directories[level];
        directories.iter().for_each(|directory| watch.add(&directory.path, &directory.stat));
        locality.map(1, directories, |directory| match archive.names(caller, directory) {
            Err(error) if !is_lasting(&error) => {
                Err(error.about(directory.store.address(&directory.path)))
            }
            Err(error) => Ok(Err(error)),
            Ok(mut names) => {
                names.sort_unstable_by(|a, b| a.name.cmp(&b.name));
                Ok(Ok(names))
            }
        })
    }

    fn add(&mut self, directory: usize, DirEntry { name, kind }: DirEntry) -> Result<()> {
        let may_be_master = || name.as_bytes().windows(8).any(|date| date == b"00000000");
        if self.scope == Scope::Masters && !may_be_master() {
            return Ok(());
        }
        let below = format!("{}{}", self.prefixes[directory], name.display());
        let parsed = FileName::parse(&name);
        let entry = |parsed, below, is_link| DatedFile {
            below,
            name: parsed,
            directory,
            file_name: name.clone(),
            is_link,
        };
        if kind == Some(FileKind::File) {
            self.entries.extend(parsed.map(|parsed| entry(parsed, below, false)));
            return Ok(());
        }
        let found = self.catalogue.child(directory, &name);
        let plain_path = self.catalogue.directories[directory].path.join(&name);
        let is_plain =
            found.as_ref().map_or(kind == Some(FileKind::Other), |f| f.path == plain_path);
        let is_file = found.as_ref().is_ok_and(|found| !found.stat.is_directory());
        if !is_plain && !is_file {
            let target = target_of(&found);
            self.catalogue.symlinks.push(DirectorySymlink {
                directory,
                name: name.clone(),
                target,
            });
        }
        match found {
            Ok(_) if is_file => self.entries.extend(parsed.map(|p| entry(p, below, !is_plain))),
            Ok(found) => self.descend(found, below),
            Err(error) if !is_lasting(&error) => return Err(error.about(below)),
            Err(error) if kind == Some(FileKind::Directory) && error.is_denied() => {
                self.fail(below, error)?;
            }
            // Its merge finds that it cannot be opened.
            Err(_) if parsed.is_some() => {
                self.entries.extend(parsed.map(|p| entry(p, below, true)))
            }
            Err(error)
                if !is_plain && date::of_directory(None, &name.to_string_lossy()).is_some() =>
            {
                self.fail(below, error)?;
            }
            Err(_) => {}
        }
        Ok(())
    }

    fn descend(&mut self, directory: ResolvedPath, below: String) {
        if self.scope != Scope::Masters && self.seen.insert(directory.path.clone()) {
            self.catalogue.directories.push(directory);
            self.prefixes.push(below + "/");
        }
    }

    fn fail(&mut self, below: String, cause: Error) -> Result<()> {
        if !is_lasting(&cause) {
            return Err(cause.about(below));
        }
        if !below.split('/').any(is_system_directory) {
            let period = prune::period_of(&below);
            self.catalogue.failures.push(ListingFailure { below, period, cause });
        }
        Ok(())
    }
}
