//! Reads a variable's [`Index`] from its VXRs and the heads of its blocks, and checks it.

use std::ops::Range;

use foldhash::HashSet;

use super::forecast::Forecast;
use super::reader::{RecordReader, Start};
use crate::base::bytes::cut_short;
use crate::base::{Context, Extent, Result, ensure, error, limits};
use crate::cdf::record::{Cvvr, FileOffset, Type, Vxr, VxrEntry};
use crate::cdf::{
    Block, Compression, Header, Index, IndexDepth, Sparse, Storage, Variable, check_disjoint,
};

/// So many blocks of a variable always have their heads read, so that a small variable shows any
/// damage when it is opened.
const NEVER_PRESUMED: usize = 32;

/// A variable's index with every block's head, by a reader that may serve many.
pub fn whole_index(
    reader: &mut RecordReader,
    header: &Header,
    variable: &Variable,
) -> Result<Index> {
    read_index(reader, &Storage::new(header, variable, Vec::new()), IndexDepth::Full)
        .about(variable.label())
}

/// For a multi-file CDF, `reader` has the variable's own file, which is one block.
pub fn read_index(
    reader: &mut RecordReader,
    storage: &Storage,
    heads: IndexDepth,
) -> Result<Index> {
    if storage.common.multi_file {
        return of_own_file(storage, reader.file_size());
    }
    // One reader may serve many indexes, and each has the limits to itself.
    reader.total = 0;
    let mut walk = IndexWalk::new(storage, reader, heads);
    let walked = walk.chain(storage.vxr_head, 1);
    let mut index = walk.index;
    match walked {
        // Nobody follows the links of a variable without records.
        Err(error) if error.is_damage() && storage.stored_records == 0 => index.spare = None,
        other => other?,
    }
    index.blocks.sort_by_key(|block| block.records.start);
    check_records(storage, &index)?;
    let mut extents: Vec<Extent> = index.blocks.iter().map(|block| block.extent).collect();
    extents.extend(index.vxrs.iter().chain(&storage.vdr));
    check_disjoint(&mut extents)?;
    Ok(index)
}

/// A presumed block in full, if it is a sound CVVR.
pub fn confirm_block(
    reader: &mut RecordReader,
    storage: &Storage,
    presumed: &Block,
) -> Option<Block> {
    let (records, at) = (presumed.records.clone(), FileOffset::of(presumed.extent));
    let start = reader.start(at).ok().filter(|start| start.is(Type::Cvvr))?;
    let mut walk = IndexWalk::new(storage, reader, IndexDepth::Full);
    walk.add_block(VxrLink { records, at, link_at: presumed.link_at }, &start).ok()?;
    walk.index.blocks.pop()
}

fn of_own_file(storage: &Storage, file_size: u64) -> Result<Index> {
    let data = Extent { at: 0, size: storage.size() };
    if data.size > file_size {
        return Err(cut_short(file_size));
    }
    let (records, link_at) = (0..storage.records(), FileOffset::NONE);
    let block =
        Block { records, extent: data, data, is_packed: false, link_at, is_presumed: false };
    Ok(Index { blocks: vec![block], vxrs: Vec::new(), spare: Some(Vec::new()) })
}

/// Each record must be in one block, or be missing by right.
fn check_records(storage: &Storage, index: &Index) -> Result<()> {
    let mut next = 0;
    for Block { records, .. } in &index.blocks {
        ensure!(records.start >= next, Damaged, "two blocks hold record {}", records.start);
        check_gap(storage, next..records.start)?;
        next = records.end;
    }
    check_gap(storage, next..storage.records())
}

fn check_gap(storage: &Storage, gap: Range<u64>) -> Result<()> {
    if gap.is_empty() {
        return Ok(());
    }
    // NASA's library pads gaps in any compressed variable, but writes them only in a sparse one, so
    // elsewhere they are lost records.
    let is_sparse = storage.sparse() != Sparse::None;
    ensure!(is_sparse, Damaged, "record {} is missing from its index", gap.start);
    ensure!(!storage.common.fill_is_lost, Damaged, "the value of its missing records is lost");
    Ok(())
}

/// What a VXR's entry links to.
struct VxrLink {
    records: Range<u64>,
    at: FileOffset,
    link_at: FileOffset,
}

struct IndexWalk<'a, 'b> {
    storage: &'a Storage,
    reader: &'a mut RecordReader<'b>,
    heads: IndexDepth,
    index: Index,
    entered: HashSet<FileOffset>,
    /// The VXRs of finished chains. One can be reached twice: from its parent, and from the
    /// sibling before it.
    finished: HashSet<FileOffset>,
    entry_count: usize,
    forecast: Option<Forecast>,
}

impl<'a, 'b> IndexWalk<'a, 'b> {
    fn new(storage: &'a Storage, reader: &'a mut RecordReader<'b>, heads: IndexDepth) -> Self {
        Self {
            storage,
            reader,
            heads,
            index: Index { spare: Some(Vec::new()), ..Index::default() },
            entered: HashSet::default(),
            finished: HashSet::default(),
            entry_count: 0,
            forecast: None,
        }
    }

    fn chain(&mut self, mut at: FileOffset, depth: usize) -> Result<()> {
        let max = limits::INDEX_DEPTH;
        ensure!(depth <= max, Damaged, "its index is deeper than the limit of {max}");
        let mut chain = Vec::new();
        while at != FileOffset::NONE && at != FileOffset::UNUSED && !self.finished.contains(&at) {
            ensure!(self.entered.insert(at), Damaged, "its index loops back to the VXR at {at}");
            chain.push(at);
            at = self.vxr(at, depth)?;
        }
        self.finished.extend(chain);
        Ok(())
    }

    /// Returns the next link.
    fn vxr(&mut self, at: FileOffset, depth: usize) -> Result<FileOffset> {
        let dialect = self.reader.dialect;
        let (extent, vxr, mut entries) = self.reader.record(at, Type::Vxr, |extent, from| {
            let vxr @ Vxr { capacity, used, .. } = from.read();
            let fits =
                (0..=capacity).contains(&used) && dialect.vxr_size(capacity as u64) <= extent.size;
            ensure!(fits, Damaged, "the VXR at {at} cannot hold {used} of {capacity} entries");
            Ok((extent, vxr, VxrEntry::read_all(from, capacity as usize)))
        })?;
        entries.truncate(vxr.used as usize);
        self.entry_count += entries.len();
        let max = limits::INDEX_ENTRIES;
        ensure!(self.entry_count <= max, Damaged, "its index is past the limit of {max} entries");
        if at == self.storage.vxr_head {
            self.forecast =
                Forecast::announce(self.reader, at, &entries, self.storage.stored_records);
        } else if let Some(forecast) = &mut self.forecast {
            forecast.note_vxr(self.reader, at);
        }

        for (number, VxrEntry { first, last, child }) in (0..).zip(entries) {
            let records = first.through(last).ok_or_else(|| {
                error!(Damaged, "the VXR at {at} lists records {first} to {last}")
            })?;
            let is_spare = records.start >= self.storage.stored_records;
            let link_at = at + dialect.vxr_child_offset(vxr.capacity as u64, number);
            match self.visit(VxrLink { records, at: child, link_at }, depth) {
                Err(error) if error.is_damage() && is_spare => self.index.spare = None,
                other => other?,
            }
        }
        self.index.vxrs.push(extent);
        Ok(vxr.next)
    }

    fn visit(&mut self, child: VxrLink, depth: usize) -> Result<()> {
        if self.can_presume(&child) {
            let VxrLink { records, at, link_at } = child;
            let extent = at.extent(self.reader.dialect.cvvr_head());
            let block = Block {
                records,
                extent,
                data: extent,
                is_packed: true,
                link_at,
                is_presumed: true,
            };
            self.index.blocks.push(block);
            return Ok(());
        }
        let start = self.reader.start(child.at)?;
        if start.is(Type::Vxr) {
            return self.chain(child.at, depth + 1);
        }
        self.add_block(child, &start)
    }

    /// Whether an entry looks just like the CVVR before it, which is also in this VXR.
    fn can_presume(&self, child: &VxrLink) -> bool {
        if self.heads == IndexDepth::Full || self.index.blocks.len() < NEVER_PRESUMED {
            return false;
        }
        let length = |records: &Range<u64>| records.end - records.start;
        let before = &self.index.blocks[self.index.blocks.len() - 1];
        before.is_packed
            && before.link_at + self.reader.dialect.word() == child.link_at
            && length(&before.records) == length(&child.records)
            && child.at.0 < self.reader.file_size()
            && child.records.end < self.storage.stored_records
    }

    fn add_block(&mut self, child: VxrLink, start: &Start<Cvvr>) -> Result<()> {
        let VxrLink { mut records, at, link_at } = child;
        let (stored_records, record_bytes) =
            (self.storage.stored_records, self.storage.record_bytes());
        let (dialect, file_size) = (self.reader.dialect, self.reader.file_size());
        let (extent, is_packed) = (start.extent, start.is(Type::Cvvr));
        let is_block = is_packed || start.is(Type::Vvr);
        ensure!(is_block, Damaged, "there is no block of values at {at}");
        let data = if is_packed {
            (at + dialect.cvvr_head()).extent(start.fields.packed_size)
        } else {
            let written = records.end.min(stored_records).saturating_sub(records.start);
            (at + dialect.head()).extent(written * record_bytes)
        };
        let room = extent.end().checked_sub(data.at).filter(|&room| data.size <= room);
        let room =
            room.ok_or_else(|| error!(Damaged, "the block at {at} is too short for its records"))?;

        let is_spare = records.start >= stored_records;
        let needed = if is_spare { extent } else { data };
        if needed.end() > file_size {
            return Err(cut_short(file_size));
        }
        if is_spare {
            if let Some(spare) = &mut self.index.spare {
                spare.push(extent);
            }
            return Ok(());
        }
        if is_packed {
            self.check_packed(at, data.size, (records.end - records.start) * record_bytes)?;
        } else {
            records.end = records.end.min(records.start + room / record_bytes);
        }
        let block = Block { records, extent, data, is_packed, link_at, is_presumed: false };
        self.index.blocks.push(block);
        Ok(())
    }

    fn check_packed(&self, at: FileOffset, packed: u64, inflated: u64) -> Result<()> {
        let compression = self.storage.compression();
        ensure!(compression != Compression::None, Damaged, "the block at {at} has no codec");
        let max = limits::INFLATED_BLOCK_BYTES;
        ensure!(inflated <= max, Damaged, "a block inflates past the limit of {} GiB", max >> 30);
        compression.check_sizes(packed, inflated)
    }
}
