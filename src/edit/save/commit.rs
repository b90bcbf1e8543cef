//! The second half of a save, in which the CDF is overwritten.

use super::apply::Patcher;
use super::exclusive::ExclusiveFile;
use super::journal::Journal;
use crate::base::Error;
use crate::edit::store::WritableFile;

/// A save whose journal is on disk. Dropping it abandons the save.
pub struct Prepared<'a> {
    pub(super) cdf: &'a dyn WritableFile,
    pub(super) journal: Journal,
    pub(super) journal_file: ExclusiveFile<'a>,
}

pub enum Failure {
    /// The old file is whole.
    Undone(Error),
    /// The file may be marked, and its journal has stayed for recovery.
    Interrupted(Error),
}

impl Prepared<'_> {
    pub fn journal_file(&self) -> &dyn WritableFile {
        &*self.journal_file.file
    }

    pub fn commit(mut self) -> Result<(), Failure> {
        self.journal_file.keep();
        let patcher =
            Patcher { journal: &self.journal, journal_file: self.journal_file(), cdf: self.cdf };
        let outcome = match patcher.mark().and_then(|()| patcher.grow()) {
            Ok(()) => patcher.finish().map_err(Failure::Interrupted),
            Err(error) if patcher.undo().is_ok() => Err(Failure::Undone(error)),
            Err(error) => Err(Failure::Interrupted(error)),
        };
        if !matches!(outcome, Err(Failure::Interrupted(_))) {
            self.journal_file.remove();
        }
        outcome
    }
}
