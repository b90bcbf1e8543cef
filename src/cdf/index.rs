//! A variable's index: which records lie in which block of the file.

use std::ops::Range;

use super::record::FileOffset;
use crate::base::{Extent, Result, error};

/// A VVR or a CVVR.
#[derive(Clone, Debug)]
pub struct Block {
    /// May run past the variable's last record, into room that was allocated ahead.
    pub records: Range<u64>,
    pub extent: Extent,
    /// The values, or their compressed form.
    pub data: Extent,
    pub is_packed: bool,
    /// Where in a VXR the link to this block is.
    pub link_at: FileOffset,
    /// In an outline, a block whose own head has not been read. Only where it begins is known.
    pub is_presumed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Index {
    /// In order and disjoint. Each holds at least one of the variable's records.
    pub blocks: Vec<Block>,
    /// Each VXR after those below it.
    pub vxrs: Vec<Extent>,
    /// Blocks that lie wholly past the last record, or `None` if one of them is unsound.
    pub spare: Option<Vec<Extent>>,
}

/// Which blocks have their heads read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum IndexDepth {
    /// Enough to read by: not the gzip blocks that look just like the one before them. They lie all
    /// over the file, so that reading thousands of heads costs more than the block that is wanted,
    /// and whatever is wrong with one fails its CRC.
    Outline,
    Full,
}

impl Index {
    /// The block that holds a record, or else the number of blocks before it.
    pub fn find(&self, record: u64) -> Result<&Block, usize> {
        let before = self.blocks.partition_point(|block| block.records.end <= record);
        match self.blocks.get(before) {
            Some(block) if block.records.start <= record => Ok(block),
            _ => Err(before),
        }
    }

    /// The extents of the records that only the index knows: its VXRs and its spare blocks.
    pub(super) fn own_extents(&self) -> impl Iterator<Item = Extent> {
        self.vxrs.iter().chain(self.spare.iter().flatten()).copied()
    }
}

/// Sorts the extents of some records, and refuses any that overlap.
pub fn check_disjoint(extents: &mut [Extent]) -> Result<()> {
    // They come as a few ascending runs, which this sort merges.
    extents.sort();
    match extents.windows(2).find(|pair| pair[0].end() > pair[1].at) {
        Some([a, b]) => Err(error!(Damaged, "the records at {:#x} and {:#x} overlap", a.at, b.at)),
        _ => Ok(()),
    }
}
