//! `--backup`: a copy of each CDF as it was before this process first saved it.
//!
//! Copies are made with the daemon's rights, in directories that stay the daemon's, and are open
//! to nobody who could not reach the CDF.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::create::create_whole;
use super::prepare::Old;
use super::site::Site;
use crate::base::bytes::steps;
use crate::base::{Extent, Kind, Result, ensure};
use crate::cdf::write::draft::WRITE_BYTES;
use crate::edit::store::{WritableFile, WritableStore};
use crate::store::{Caller, FileId, FileKind};

/// Holds, under their whole paths, the CDFs that links lead to outside the source.
const OUTSIDE: &str = "@outside";
const DAEMON: &Caller = &Caller::Daemon;

pub struct Backup {
    /// The real path of a directory or of one CDF.
    source: PathBuf,
    /// A real path, which exists.
    directory: PathBuf,
    copied: Mutex<HashSet<(PathBuf, FileId)>>,
}

impl Backup {
    pub fn new(source: PathBuf, directory: PathBuf) -> Self {
        Self { source, directory, copied: Mutex::default() }
    }

    /// Copies the CDF durably, unless that has been done.
    pub fn keep(&self, old: &Old) -> Result<()> {
        let key = (old.site.path.to_owned(), old.file.stat()?.id);
        if self.copied.lock().contains(&key) {
            return Ok(());
        }
        let target = self.directory.join(self.relative_path(old.site.path));
        self.copy(old, &target).map_err(|cause| {
            // Any other errno would be taken to be about the file that was written.
            let cause = if cause.is_full() { cause } else { cause.as_kind(Kind::Io) };
            cause.about(format_args!("not saved, since the backup {} failed", target.display()))
        })?;
        self.copied.lock().insert(key);
        Ok(())
    }

    fn relative_path(&self, cdf: &Path) -> PathBuf {
        match cdf.strip_prefix(&self.source) {
            Ok(below) if below.as_os_str().is_empty() => cdf.file_name().unwrap_or_default().into(),
            Ok(below) => below.into(),
            Err(_) => Path::new(OUTSIDE).join(cdf.strip_prefix("/").unwrap_or(cdf)),
        }
    }

    fn copy(&self, old: &Old, target: &Path) -> Result<()> {
        let store = old.site.store;
        let site = Site { store, caller: DAEMON, path: target };
        ensure!(!site.directory().starts_with(&self.source), Invalid, "it would lie in the source");
        self.make_directory(store, site.directory(), old.site.directory())?;
        let path = free_name(store, target)?;
        create_whole(site.at(&path), 0o600, |copy| {
            copy_bytes(old, copy)?;
            let stat = old.file.stat()?;
            copy.set_modified(stat.modified);
            if store.is_public(old.site.directory()) {
                copy.share_like(DAEMON, old.file);
            }
            copy.give_to(stat.ownership.uid);
            Ok(())
        })
    }

    /// Makes a directory, and those above it, no more open than its counterpart in the source.
    fn make_directory(&self, store: &dyn WritableStore, path: &Path, model: &Path) -> Result<()> {
        let Some(parent) = path.parent().filter(|_| path != self.directory) else { return Ok(()) };
        self.make_directory(store, parent, model.parent().unwrap_or(model))?;
        let mode = match store.is_public(model) {
            true => store.stat(DAEMON, model)?.ownership.mode & 0o055 | 0o700,
            false => 0o700,
        };
        match store.create_directory(DAEMON, path, mode) {
            Err(error) if error.is_taken() => {
                let is_directory = store.stat(DAEMON, path)?.is_directory();
                ensure!(is_directory, Invalid, "{} is not a directory", path.display());
            }
            other => other?,
        }
        store.sync_directory(DAEMON, parent)
    }
}

/// The path itself or, past the copies of earlier mounts, `NAME.~1~` and so on, as `cp` has it.
fn free_name(store: &dyn WritableStore, target: &Path) -> Result<PathBuf> {
    let mut path = target.to_owned();
    for number in 1u64.. {
        match store.stat(DAEMON, &path) {
            Err(error) if error.is_missing() => break,
            earlier => ensure!(earlier?.kind == FileKind::File, Invalid, "it is not a file"),
        }
        path = target.to_owned();
        path.as_mut_os_string().push(format!(".~{number}~"));
    }
    Ok(path)
}

fn copy_bytes(old: &Old, copy: &dyn WritableFile) -> Result<()> {
    if !copy.reflink(old.file) {
        for step in steps(0..old.raw.size(), WRITE_BYTES) {
            let extent = Extent { at: step.start, size: step.end - step.start };
            copy.write_bytes(extent.at, &old.raw.read_vec(extent)?)?;
            copy.start_sync(extent);
        }
    }
    old.raw.confirm()
}
