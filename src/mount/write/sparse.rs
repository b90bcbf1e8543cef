//! Bytes at scattered offsets of a file: in the cache's memory, or past a budget in `TMPDIR`.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rangemap::RangeSet;

use crate::base::bytes::{overlap, temporary_file};
use crate::base::{Context, Result, ensure, limits};
use crate::cache::{Buffer, Cache, Content, ContentRef};

const BLOCK: u64 = 128 << 10;

/// The memory that all written bytes share: up to half of the cache.
pub struct Budget {
    cache: Arc<Cache>,
    blocks: AtomicU64,
}

impl Budget {
    pub fn new(cache: Arc<Cache>) -> Arc<Self> {
        Arc::new(Self { cache, blocks: AtomicU64::new(0) })
    }

    fn take_block(&self) -> Option<Buffer> {
        let is_within = self.blocks.fetch_add(1, Relaxed) < self.cache.size() / 2 / BLOCK;
        let block = if is_within { self.cache.try_buffer(0, BLOCK as usize) } else { None };
        if block.is_none() {
            self.give_back(1);
        }
        block
    }

    fn give_back(&self, blocks: usize) {
        self.blocks.fetch_sub(blocks as u64, Relaxed);
    }
}

pub struct SparseBytes {
    budget: Arc<Budget>,
    present: RangeSet<u64>,
    blocks: HashMap<u64, Buffer>,
    /// Takes, at their own offsets, all blocks that come after the budget has run out once.
    spill: Option<File>,
}

impl Drop for SparseBytes {
    fn drop(&mut self) {
        self.budget.give_back(self.blocks.len());
    }
}

pub fn range_of(at: u64, bytes: &[u8]) -> Range<u64> {
    at..at.saturating_add(bytes.len() as u64)
}

/// A range of a file, as indices into a slice that begins at `origin`.
pub fn indices(range: &Range<u64>, origin: u64) -> Range<usize> {
    (range.start - origin) as usize..(range.end - origin) as usize
}

pub fn check_size(size: u64) -> Result<()> {
    let max = limits::VARIABLE_BYTES;
    ensure!(size <= max, TooBig, "a written file is past the limit of {} TiB", max >> 40);
    Ok(())
}

fn block_range(number: u64) -> Range<u64> {
    number * BLOCK..(number + 1) * BLOCK
}

/// Cuts a range where blocks end, and gives each part with its block's number.
fn by_block(range: Range<u64>) -> impl Iterator<Item = (u64, Range<u64>)> {
    let numbers = range.start / BLOCK..range.end.div_ceil(BLOCK);
    let parts = numbers.map(move |number| (number, overlap(&block_range(number), &range)));
    parts.filter(|(_, part)| !part.is_empty())
}

impl SparseBytes {
    pub fn new(budget: &Arc<Budget>) -> Self {
        let budget = budget.clone();
        Self { budget, present: RangeSet::new(), blocks: HashMap::new(), spill: None }
    }

    pub fn present(&self) -> &RangeSet<u64> {
        &self.present
    }

    pub fn write(&mut self, at: u64, bytes: &[u8]) -> Result<()> {
        let range = range_of(at, bytes);
        check_size(range.end)?;
        for (number, part) in by_block(range) {
            self.make_room(number)?;
            let bytes = &bytes[indices(&part, at)];
            match self.blocks.get_mut(&number) {
                Some(block) => block[indices(&part, number * BLOCK)].copy_from_slice(bytes),
                None => {
                    self.spill().write_all_at(bytes, part.start).about("cannot stage in TMPDIR")?;
                }
            }
            self.present.insert(part);
        }
        Ok(())
    }

    fn make_room(&mut self, number: u64) -> Result<()> {
        if self.spill.is_some() || self.blocks.contains_key(&number) {
            return Ok(());
        }
        match self.budget.take_block() {
            Some(block) => drop(self.blocks.insert(number, block)),
            None => self.spill = Some(temporary_file()?),
        }
        Ok(())
    }

    fn spill(&self) -> &File {
        self.spill.as_ref().expect("a block that is not in memory has been spilt")
    }

    /// The range is that of one request, and not empty.
    pub fn remove(&mut self, range: Range<u64>) {
        self.present.remove(range.clone());
        for (number, _) in by_block(range) {
            let is_unused = !self.present.overlaps(&block_range(number));
            if is_unused && self.blocks.remove(&number).is_some() {
                self.budget.give_back(1);
            }
        }
    }

    /// Copies the bytes that are present into `out`, and leaves the rest of it as it is.
    pub fn lay_over(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let wanted = range_of(at, out);
        let runs = self.present.overlapping(&wanted);
        for (number, part) in runs.flat_map(|run| by_block(overlap(run, &wanted))) {
            let out = &mut out[indices(&part, at)];
            match self.blocks.get(&number) {
                Some(block) => out.copy_from_slice(&block[indices(&part, number * BLOCK)]),
                None => self.spill().read_exact_at(out, part.start)?,
            }
        }
        Ok(())
    }

    /// As a file of this size, all of whose bytes are present.
    pub fn into_content(mut self, size: u64) -> ContentRef {
        self.present.remove(size..u64::MAX);
        Arc::new(self)
    }
}

impl Content for SparseBytes {
    fn size(&self) -> u64 {
        self.present.last().map_or(0, |run| run.end)
    }

    fn copy(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.lay_over(at, out)
    }
}
