//! Decides which of a variable's blocks stay, and makes the new ones.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeSet;

use super::change::ValuesChange;
use super::draft::{FileDraft, Patch, WRITE_BYTES};
use crate::base::bytes::{SizedFile, overlap, steps, stream};
use crate::base::threads::Parallel;
use crate::base::{Context, Extent, Memo, ReadAt, Result};
use crate::cdf::record::FileOffset;
use crate::cdf::{Block, Compression, Form, Header, Index, Sparse};

/// What a new compressed block holds, in whole records.
pub(super) const BLOCK_BYTES: u64 = 256 << 10;
/// An append joins the last block while that is smaller than this. It bounds both the cost of an
/// append and the number of blocks that many appends leave.
const SMALL_BLOCK_BYTES: u64 = 32 << 10;
/// How far each thread may encode ahead of what has been stored.
pub(super) const AHEAD_BYTES: u64 = 4 << 20;
/// How much longer a CVVR's head is than a VVR's, at most.
const CVVR_EXTRA_BYTES: usize = 12;

/// A block of the new file.
#[derive(Clone, Default)]
pub struct Planned {
    pub records: Range<u64>,
    /// Of the whole VVR or CVVR.
    pub size: u64,
    pub is_packed: bool,
    /// The block that this one is, apart from `patches`. `None` for a new one.
    pub old: Option<Extent>,
    /// Their offsets count from the start of the block's data.
    pub patches: Vec<Patch>,
}

impl From<&Block> for Planned {
    fn from(block: &Block) -> Self {
        Self {
            records: block.records.clone(),
            size: block.extent.size,
            is_packed: block.is_packed,
            old: Some(block.extent),
            patches: Vec::new(),
        }
    }
}

pub struct Planner<'a> {
    pub header: &'a Header,
    pub rewrite: &'a ValuesChange<'a>,
    pub index: &'a Index,
    pub image: &'a dyn ReadAt,
    pub threads: usize,
    /// The last few that were inflated, each with a weight of 1.
    pub old_blocks: Memo<FileOffset, dyn ReadAt>,
}

impl Planner<'_> {
    pub fn plan(&self, draft: &mut FileDraft) -> Result<Vec<Planned>> {
        let count = self.rewrite.values.records;
        let changed = self.records_to_write();
        let mut for_new_blocks = changed.clone();
        let mut planned = Vec::new();
        for block in self.index.blocks.iter().take_while(|block| block.records.start < count) {
            if self.must_replace(block, &changed) {
                for_new_blocks.insert(overlap(&block.records, &(0..count)));
            } else {
                planned.push(self.patched(block, &changed, draft)?);
            }
        }
        for block in &planned {
            for_new_blocks.remove(block.records.clone());
        }
        planned.extend(self.store_new(for_new_blocks, draft)?);
        planned.sort_by_key(|block| block.records.start);
        Ok(planned)
    }

    /// The variable's compression as it is to be.
    fn compression(&self) -> Compression {
        self.header.variables[self.rewrite.number].compression
    }

    /// The changed and the new records, and the missing ones that must become real so that every
    /// record reads as it should.
    fn records_to_write(&self) -> RangeSet<u64> {
        let ValuesChange { old, values, .. } = self.rewrite;
        let count = values.records;
        let runs = values.changed.iter().cloned().chain(Some(old.records()..count));
        let runs = runs.map(|run| overlap(&run, &(0..count))).filter(|run| !run.is_empty());
        let mut records: RangeSet<u64> = runs.collect();

        let mut needed = Vec::new();
        if old.sparse == Sparse::Previous {
            // The record after a run would otherwise take on the run's new values.
            needed.extend(records.iter().map(|run| run.end));
        }
        if count != old.stored_records {
            needed.extend(count.checked_sub(1));
        }
        needed.retain(|&record| record < count && self.index.find(record).is_err());
        records.extend(needed.into_iter().map(|record| record..record + 1));
        records
    }

    /// Whether an old block's records go into new blocks.
    fn must_replace(&self, block: &Block, changed: &RangeSet<u64>) -> bool {
        let ValuesChange { old, values, .. } = self.rewrite;
        let kept = overlap(&block.records, &(0..values.records));
        let is_appended_to = (old.stored_records..values.records).contains(&block.records.end);
        let is_small = (kept.end - kept.start) * old.record_bytes() < SMALL_BLOCK_BYTES;
        if (is_appended_to && is_small) || self.compression() != old.compression {
            return true;
        }
        let is_cut = values.records < old.stored_records && kept != block.records;
        self.compression() != Compression::None && (is_cut || changed.overlaps(&kept))
    }

    /// A block that stays. If it is not compressed, changed records are written into it.
    fn patched(
        &self,
        block: &Block,
        changed: &RangeSet<u64>,
        draft: &mut FileDraft,
    ) -> Result<Planned> {
        let ValuesChange { old, values, .. } = self.rewrite;
        let mut planned = Planned::from(block);
        for run in changed.overlapping(&block.records) {
            let run = overlap(run, &block.records);
            let at = (run.start - block.records.start) * old.record_bytes();
            planned.patches.push(Patch { at, from: self.store_plain(run, draft)? });
        }
        if values.records < old.stored_records && values.records < block.records.end {
            let dialect = self.header.dialect;
            let size = dialect.head() + (values.records - block.records.start) * old.record_bytes();
            // Less than a UIR cannot be freed, and stays as room for later records.
            if planned.size - size >= dialect.linked_uir() {
                planned.size = size;
                planned.records.end = values.records;
            }
        }
        Ok(planned)
    }

    /// `data` is what the draft has stored.
    fn new_block(&self, records: Range<u64>, data: Extent, is_packed: bool) -> Planned {
        let dialect = self.header.dialect;
        let head = if is_packed { dialect.cvvr_head() } else { dialect.head() };
        let patches = vec![Patch { at: 0, from: data }];
        Planned { records, size: head + data.size, is_packed, old: None, patches }
    }

    /// Stores the data of the new blocks.
    fn store_new(&self, runs: RangeSet<u64>, draft: &mut FileDraft) -> Result<Vec<Planned>> {
        if self.compression() == Compression::None {
            let store = |records: Range<u64>| {
                let data = self.store_plain(records.clone(), draft)?;
                Ok(self.new_block(records, data, false))
            };
            return runs.into_iter().map(store).collect();
        }
        let per_block = (BLOCK_BYTES / self.rewrite.old.record_bytes()).max(1);
        let blocks: Vec<_> = runs.into_iter().flat_map(|run| steps(run, per_block)).collect();
        self.store_each(&blocks, self.compression(), draft)
    }

    fn store_plain(&self, records: Range<u64>, draft: &mut FileDraft) -> Result<Extent> {
        let per_step = (WRITE_BYTES / 4 / self.rewrite.old.record_bytes()).max(1);
        let runs: Vec<_> = steps(records, per_step).collect();
        draft.store_with(|draft| self.store_each(&runs, Compression::None, draft).map(drop))
    }

    /// Encodes runs of records on all cores, and stores them in order.
    fn store_each(
        &self,
        runs: &[Range<u64>],
        compression: Compression,
        draft: &mut FileDraft,
    ) -> Result<Vec<Planned>> {
        let old = &self.rewrite.old;
        let form = self.header.form(old);
        let encode = |records: &Range<u64>| {
            let plain = self.encode(&form, records.clone()).about(old.label())?;
            Data::of(plain, compression)
        };
        let run_bytes = old.record_bytes().max(BLOCK_BYTES);
        let ahead = (self.threads as u64 * AHEAD_BYTES / run_bytes).max(1) as usize;
        let mut stored = Vec::with_capacity(runs.len());
        Parallel { threads: self.threads, ahead }.each(runs, encode, |records, data| {
            let Data { bytes, is_packed } = data?;
            stored.push(self.new_block(records.clone(), draft.store(&bytes)?, is_packed));
            Ok(())
        })?;
        Ok(stored)
    }

    fn encode(&self, form: &Form, records: Range<u64>) -> Result<Vec<u8>> {
        let ValuesChange { old, values, .. } = self.rewrite;
        let mut bytes = form.encode((values.source)(records.clone())?)?;
        if !form.is_lossy() {
            return Ok(bytes);
        }
        let stored = overlap(&records, &(0..old.stored_records));
        let blocks = &self.index.blocks;
        let first = blocks.partition_point(|block| block.records.end <= stored.start);
        for block in blocks[first..].iter().take_while(|block| block.records.start < stored.end) {
            let both = overlap(&block.records, &stored);
            let skipped = (both.start - records.start) * old.record_bytes();
            form.keep_unchanged(&self.old_records(block, both)?, &mut bytes[skipped as usize..]);
        }
        Ok(bytes)
    }

    /// Some of an old block's records, in their stored form.
    fn old_records(&self, block: &Block, records: Range<u64>) -> Result<Vec<u8>> {
        let record_bytes = self.rewrite.old.record_bytes();
        let at = (records.start - block.records.start) * record_bytes;
        let size = (records.end - records.start) * record_bytes;
        if block.is_packed {
            return self.inflated(block)?.read_vec(Extent { at, size });
        }
        self.image.read_vec(Extent { at: block.data.at + at, size })
    }

    /// An old block's stored records. A big block becomes many new ones, and is inflated once.
    fn inflated(&self, block: &Block) -> Result<Arc<dyn ReadAt>> {
        let old = &self.rewrite.old;
        let size = (block.records.end - block.records.start) * old.record_bytes();
        self.old_blocks.get_or_make(FileOffset::of(block.extent), || {
            let packed = stream(self.image, block.data.at..block.data.end());
            let inflated: Arc<dyn ReadAt> = if size <= WRITE_BYTES {
                let mut bytes = Vec::new();
                old.compression.inflate_stream(packed, &mut bytes, size)?;
                Arc::new(bytes)
            } else {
                let mut file = SizedFile::temporary()?;
                old.compression.inflate_stream(packed, &mut file, size)?;
                file.flush()?;
                Arc::new(file)
            };
            Ok((inflated, 1))
        })
    }
}

/// What follows a new block's head.
pub(super) struct Data {
    pub bytes: Vec<u8>,
    pub is_packed: bool,
}

impl Data {
    /// As in NASA's library, what does not shrink is stored as it is.
    pub fn of(plain: Vec<u8>, compression: Compression) -> Result<Self> {
        if compression != Compression::None {
            let packed = compression.deflate(&plain)?;
            if packed.len() + CVVR_EXTRA_BYTES < plain.len() {
                return Ok(Self { bytes: packed, is_packed: true });
            }
        }
        Ok(Self { bytes: plain, is_packed: false })
    }
}
