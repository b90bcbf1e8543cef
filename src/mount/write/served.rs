//! What a page cache holds of a file, so that a memory map's stores can be told from old bytes.
//!
//! A mapped page comes back whole, whenever the kernel likes, and dropping it can lag or fail. So
//! nothing here relies on a page having been dropped. The cache is taken to hold what it was last
//! sent or has last sent. That is what the file reads now, except where the file has changed since:
//! only those bytes are kept, and they are copied just before the change.

use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeSet;

use super::sparse::{Budget, SparseBytes, indices, range_of};
use super::stage::StagedFile;
use crate::base::bytes::{overlap, steps};
use crate::base::{ReadAt, Result, ensure};

pub struct ServedPages {
    /// What the cache may hold.
    cached: RangeSet<u64>,
    /// The bytes that it holds, where the file may read otherwise.
    old: SparseBytes,
    /// Where it may hold zeros instead, since the kernel clears a page past a shortened file's end.
    maybe_cleared: RangeSet<u64>,
    /// Where the old bytes could not be kept.
    unknown: RangeSet<u64>,
}

/// What was stored through a map into pages that have come back.
pub struct Stores {
    /// The pages as the file is to read: the stored values among the current ones.
    pub merged: Vec<u8>,
    pub ranges: RangeSet<u64>,
    /// Whether a store is left out, because that value has been changed or cut off meanwhile.
    pub has_conflict: bool,
}

impl ServedPages {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self {
            cached: RangeSet::new(),
            old: SparseBytes::new(budget),
            maybe_cleared: RangeSet::new(),
            unknown: RangeSet::new(),
        }
    }

    /// The cache now holds this range as the file reads, with zeros past its end.
    pub fn note_current(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        self.old.remove(range.clone());
        self.maybe_cleared.remove(range.clone());
        self.unknown.remove(range.clone());
        self.cached.insert(range);
    }

    /// The cache now holds these bytes, which are not what the file reads.
    pub fn note_other(&mut self, at: u64, bytes: &[u8]) {
        self.note_current(range_of(at, bytes));
        if self.old.write(at, bytes).is_err() {
            self.unknown.insert(range_of(at, bytes));
        }
    }

    pub fn note_cut_off(&mut self, range: Range<u64>) {
        self.maybe_cleared.insert(range);
    }

    /// Call it before this range of the file changes.
    pub fn keep(&mut self, range: &Range<u64>, file: &StagedFile) {
        let mut unkept = Vec::new();
        for cached in self.cached.overlapping(range) {
            unkept.extend(self.old.present().gaps(&overlap(cached, range)));
        }
        for step in unkept.into_iter().flat_map(|part| steps(part, 1 << 20)) {
            let bytes = file.padded(step.clone());
            if bytes.and_then(|bytes| self.old.write(step.start, &bytes)).is_err() {
                self.unknown.insert(step);
            }
        }
    }

    /// Compares pages that have come back with how they were served. It goes by whole values, so
    /// that no value is ever made of two writers' bytes.
    pub fn stores(
        &self,
        at: u64,
        pages: &[u8],
        file: &StagedFile,
        value_bytes: usize,
    ) -> Result<Stores> {
        let range = range_of(at, pages);
        ensure!(
            !self.unknown.overlaps(&range),
            Io,
            "what this memory map was served could not be kept; map the file again"
        );
        let current = file.padded(range.clone())?;
        let mut served = current.clone();
        self.old.lay_over(at, &mut served)?;
        for cleared in self.maybe_cleared.overlapping(&range) {
            let part = indices(&overlap(cleared, &range), at);
            let values = served[part.clone()].chunks_mut(value_bytes);
            for (served, returned) in values.zip(pages[part].chunks(value_bytes)) {
                if returned.iter().all(|&byte| byte == 0) {
                    served.fill(0);
                }
            }
        }

        let mut stores = Stores { merged: current, ranges: RangeSet::new(), has_conflict: false };
        let mut runs: Vec<Range<u64>> = Vec::new();
        for value in steps(range, value_bytes as u64) {
            let part = indices(&value, at);
            let (returned, served) = (&pages[part.clone()], &served[part.clone()]);
            let current = &mut stores.merged[part];
            if returned == served {
                continue;
            }
            if value.end > file.size() || (current != served && current != returned) {
                stores.has_conflict = true;
                continue;
            }
            current.copy_from_slice(returned);
            match runs.last_mut() {
                Some(run) if run.end == value.start => run.end = value.end,
                _ => runs.push(value),
            }
        }
        stores.ranges.extend(runs);
        Ok(stores)
    }

    /// Whether the cache holds this range just as the file reads.
    pub fn is_current(&self, range: &Range<u64>) -> bool {
        let doubts = [self.old.present(), &self.maybe_cleared, &self.unknown];
        !doubts.iter().any(|ranges| ranges.overlaps(range))
    }
}
