//! The files that a save works on, and whose rights it has.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::{ReadAt, Result, error};
use crate::cdf::envelope::{self, Magic};
use crate::edit::store::Access;
use crate::edit::store::{WritableFile, WritableStore};
use crate::store::{Caller, FileKind, Stat};

/// A path in a store, as one caller reaches it.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub store: &'a dyn WritableStore,
    pub caller: &'a Caller,
    pub path: &'a Path,
}

impl<'a> Site<'a> {
    pub(super) fn at(self, path: &'a Path) -> Self {
        Self { path, ..self }
    }

    pub(super) fn open(self) -> Result<StableFile> {
        StableFile::of(self.store.open_for(self.caller, self.path, Access::Read)?)
    }

    /// Opens the file anew, which makes a network client drop what it has cached.
    pub(super) fn magic(self) -> Result<Magic> {
        envelope::magic_of(&self.open()?)
    }

    pub fn directory(self) -> &'a Path {
        self.path.parent().expect("a file has a directory")
    }

    /// The other regular files in this file's directory.
    pub(super) fn neighbours(self) -> Result<impl Iterator<Item = PathBuf>> {
        let listed = self.store.list(self.caller, self.directory())?.into_iter();
        let files = listed.filter(|entry| entry.kind.is_none_or(|kind| kind == FileKind::File));
        let paths = files.map(move |entry| self.path.with_file_name(entry.name));
        Ok(paths.filter(move |path| path != self.path))
    }

    pub(super) fn remove(self) -> Result<()> {
        self.store.remove(self.caller, self.path)
    }

    pub(super) fn sync_directory(self) -> Result<()> {
        self.store.sync_directory(self.caller, self.directory())
    }
}

/// An open file that nobody changes while it is read.
pub struct StableFile {
    pub file: Arc<dyn WritableFile>,
    pub stat: Stat,
}

impl StableFile {
    pub fn of(file: Arc<dyn WritableFile>) -> Result<Self> {
        Ok(Self { stat: file.stat()?, file })
    }
}

impl ReadAt for StableFile {
    fn size(&self) -> u64 {
        self.stat.size()
    }

    fn read_unverified(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.file.read_bytes(at, out)
    }
}

/// For marks and temporary names.
pub(super) fn random() -> Result<u64> {
    getrandom::u64().map_err(|cause| error!(Io, "no random bytes: {cause}"))
}
