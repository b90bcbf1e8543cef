//! A new file as patches over an old one. The new bytes go to disk as they come, in any order,
//! before it is known where they will lie.

use std::io::{self, Write};
use std::sync::Arc;

use rangemap::RangeMap;
use xxhash_rust::xxh3::Xxh3Default;

use crate::base::bytes::{overlap, steps, temporary_file};
use crate::base::{Extent, FileWrite, ReadAt, Result};
use crate::cdf::envelope::Magic;

/// The size of a write: smaller ones drown in calls, and bigger ones leave the processor's cache.
pub const WRITE_BYTES: u64 = 2 << 20;

pub struct FileDraft {
    file: Arc<dyn FileWrite>,
    /// Whether the file is going to be synced.
    is_durable: bool,
    /// What has been stored, counting `pending`.
    size: u64,
    pending: Vec<u8>,
    hash: Xxh3Default,
    /// For each patched range of the new file, what to add to an offset to find it in `file`.
    shifts: RangeMap<u64, u64>,
}

/// Stored bytes, and where in the CDF they go.
#[derive(Clone, Copy)]
pub struct Patch {
    pub at: u64,
    pub from: Extent,
}

impl FileDraft {
    pub fn durable(file: Arc<dyn FileWrite>) -> Self {
        Self {
            file,
            is_durable: true,
            size: 0,
            pending: Vec::new(),
            hash: Xxh3Default::new(),
            shifts: RangeMap::new(),
        }
    }

    pub fn temporary() -> Result<Self> {
        Ok(Self { is_durable: false, ..Self::durable(Arc::new(temporary_file()?)) })
    }

    /// Keeps bytes for a later [`Self::patch`]. What is stored in turn lies end to end.
    pub fn store(&mut self, bytes: &[u8]) -> Result<Extent> {
        let stored = Extent { at: self.size, size: bytes.len() as u64 };
        self.hash.update(bytes);
        if stored.size >= WRITE_BYTES / 8 {
            self.write_pending()?;
            self.write_at(self.size, bytes)?;
        } else {
            self.pending.extend_from_slice(bytes);
        }
        self.size += stored.size;
        if self.pending.len() as u64 >= WRITE_BYTES {
            self.write_pending()?;
        }
        Ok(stored)
    }

    pub fn store_with(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<Extent> {
        let at = self.size;
        write(self)?;
        Ok(Extent { at, size: self.size - at })
    }

    pub fn store_from(&mut self, old: &dyn ReadAt, extent: Extent) -> Result<Extent> {
        self.store_with(|draft| {
            steps(extent.at..extent.end(), WRITE_BYTES).try_for_each(|step| {
                let bytes = old.read_vec(Extent { at: step.start, size: step.end - step.start })?;
                draft.store(&bytes).map(drop)
            })
        })
    }

    /// A later patch wins over an earlier one.
    pub fn patch(&mut self, at: u64, stored: Extent) {
        if stored.size > 0 {
            self.shifts.insert(at..at + stored.size, stored.at.wrapping_sub(at));
        }
    }

    pub fn put(&mut self, at: u64, bytes: &[u8]) -> Result<()> {
        let stored = self.store(bytes)?;
        self.patch(at, stored);
        Ok(())
    }

    /// In the order of the new file.
    pub fn patches(&self) -> impl Iterator<Item = Patch> {
        self.shifts.iter().map(|(range, shift)| Patch {
            at: range.start,
            from: Extent { at: range.start.wrapping_add(*shift), size: range.end - range.start },
        })
    }

    /// The hash of all that has been stored.
    pub fn digest(&self) -> u64 {
        self.hash.digest()
    }

    fn write_at(&self, at: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_bytes(at, bytes)?;
        if self.is_durable {
            self.file.start_sync(Extent { at, size: bytes.len() as u64 });
        }
        Ok(())
    }

    fn write_pending(&mut self) -> Result<()> {
        if !self.pending.is_empty() {
            self.write_at(self.size - self.pending.len() as u64, &self.pending)?;
            self.pending.clear();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.write_pending()
    }

    /// The new file, as it will be.
    pub fn over<'a>(
        &'a mut self,
        old: &'a dyn ReadAt,
        magic: Magic,
        size: u64,
    ) -> Result<Overlay<'a>> {
        self.write_pending()?;
        Ok(Overlay { draft: self, old, magic, size })
    }
}

impl Write for FileDraft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.store(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Overlay<'a> {
    draft: &'a FileDraft,
    old: &'a dyn ReadAt,
    magic: Magic,
    size: u64,
}

impl Overlay<'_> {
    pub fn draft_file(&self) -> &dyn FileWrite {
        &*self.draft.file
    }
}

impl ReadAt for Overlay<'_> {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_unverified(&self, at: u64, mut out: &mut [u8]) -> Result<()> {
        let magic = &self.magic[at.min(8) as usize..(at + out.len() as u64).min(8) as usize];
        out.split_off_mut(..magic.len()).expect("cut to fit").copy_from_slice(magic);
        let at = at + magic.len() as u64;
        let wanted = at..at + out.len() as u64;
        let within =
            |range: &std::ops::Range<u64>| (range.start - at) as usize..(range.end - at) as usize;
        for gap in self.draft.shifts.gaps(&wanted) {
            self.old.read_at(gap.start, &mut out[within(&gap)])?;
        }
        for (range, shift) in self.draft.shifts.overlapping(&wanted) {
            let part = overlap(range, &wanted);
            self.draft.file.read_bytes(part.start.wrapping_add(*shift), &mut out[within(&part)])?;
        }
        Ok(())
    }
}
