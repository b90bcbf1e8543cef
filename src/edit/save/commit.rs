//! The second half of a save, and of a recovery: overwriting a CDF from its journal.
//!
//! Each step is synced before the next: the mark; whatever lies past the old end; the rest, and
//! the cut; the magic bytes. Growth comes first so that a full disk stops a save while the old
//! file is still whole.

use std::ops::Range;
use std::time::Duration;

use super::exclusive::{ExclusiveFile, OnDrop};
use super::journal::Journal;
use crate::base::bytes::overlap;
use crate::base::{Error, Extent, Result};
use crate::cdf::envelope::Magic;
use crate::cdf::write::draft::WRITE_BYTES;
use crate::edit::store::WritableFile;

/// Enough for a clock that counts in steps of two seconds, as FAT's does.
const MARK_TRIES: u32 = 1100;
const MARK_PAUSE: Duration = Duration::from_millis(2);

/// A save whose journal is on disk. Dropping it abandons the save.
pub struct Prepared<'a> {
    pub(super) cdf: &'a dyn WritableFile,
    pub(super) journal: Journal,
    pub journal_file: ExclusiveFile<'a>,
}

pub enum Failure {
    /// The old file is whole.
    Undone(Error),
    /// The file may be marked, and its journal has stayed for recovery.
    Interrupted(Error),
}

impl Prepared<'_> {
    pub fn commit(mut self) -> Result<(), Failure> {
        self.journal_file.on_drop = OnDrop::Keep;
        let journal_file = &*self.journal_file.file;
        let patcher = Patcher { journal: &self.journal, journal_file, cdf: self.cdf };
        let outcome = match patcher.mark().and_then(|()| patcher.grow()) {
            Ok(()) => patcher.finish().map_err(Failure::Interrupted),
            Err(error) if patcher.undo().is_ok() => Err(Failure::Undone(error)),
            Err(error) => Err(Failure::Interrupted(error)),
        };
        if !matches!(outcome, Err(Failure::Interrupted(_))) {
            self.journal_file.on_drop = OnDrop::RemoveIfOurs;
        }
        outcome
    }
}

pub struct Patcher<'a> {
    pub journal: &'a Journal,
    pub journal_file: &'a dyn WritableFile,
    pub cdf: &'a dyn WritableFile,
}

impl Patcher<'_> {
    /// Marks the file, and sees to it that its times change: they are how readers notice a save,
    /// and a coarse clock could otherwise give two versions the same ones.
    pub fn mark(&self) -> Result<()> {
        let times = || self.cdf.stat().map(|stat| (stat.modified, stat.stamp));
        let before = times()?;
        for _ in 0..MARK_TRIES {
            self.cdf.write_bytes(0, &self.journal.mark)?;
            if times()? != before {
                break;
            }
            std::thread::sleep(MARK_PAUSE);
        }
        self.cdf.sync()
    }

    pub fn grow(&self) -> Result<()> {
        let added = self.journal.old_size..self.journal.new_size;
        if added.is_empty() {
            return Ok(());
        }
        self.copy(added)?;
        self.cdf.sync()
    }

    pub fn finish(&self) -> Result<()> {
        self.copy(0..self.journal.old_size)?;
        self.unmark(self.journal.new_size, &self.journal.new_magic)
    }

    /// Right only while nothing before the old end has been overwritten.
    pub fn undo(&self) -> Result<()> {
        self.unmark(self.journal.old_size, &self.journal.old_magic)
    }

    fn unmark(&self, size: u64, magic: &Magic) -> Result<()> {
        if self.cdf.stat()?.size() != size {
            self.cdf.set_size(size)?;
        }
        self.cdf.sync()?;
        self.cdf.write_bytes(0, magic)?;
        self.cdf.sync()
    }

    /// Copies the patches that lie in a range of the CDF, joining neighbours into big writes.
    fn copy(&self, range: Range<u64>) -> Result<()> {
        let total: u64 = self.journal.patches.iter().map(|patch| patch.from.size).sum();
        let mut buffer = vec![0; total.min(WRITE_BYTES) as usize];
        // The part of the CDF that is in the buffer.
        let mut held = 0..0;
        for patch in &self.journal.patches {
            let mut part = overlap(&(patch.at..patch.at + patch.from.size), &range);
            while !part.is_empty() {
                if held.end != part.start || held.end - held.start == WRITE_BYTES {
                    self.write(&buffer, &held)?;
                    held = part.start..part.start;
                }
                let end = part.end.min(held.start + WRITE_BYTES);
                let room = (held.end - held.start) as usize..(end - held.start) as usize;
                let from = patch.from.at + (part.start - patch.at);
                self.journal_file.read_bytes(from, &mut buffer[room])?;
                held.end = end;
                part.start = end;
            }
        }
        self.write(&buffer, &held)
    }

    fn write(&self, buffer: &[u8], held: &Range<u64>) -> Result<()> {
        let written = Extent { at: held.start, size: held.end - held.start };
        if written.size > 0 {
            self.cdf.write_bytes(written.at, &buffer[..written.size as usize])?;
            self.cdf.start_sync(written);
        }
        Ok(())
    }
}
