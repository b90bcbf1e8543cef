//! Gives every record an offset. Those that have one keep it, unless much space would be wasted.

use crate::base::{Extent, FreeList, Result};
use crate::cdf::check_disjoint;
use crate::cdf::record::{Dialect, FileOffset};

/// A record that has asked for room.
#[derive(Clone, Copy)]
pub struct RecordSlot(usize);

struct RoomRequest {
    size: u64,
    /// Where the record is now, unless it is new.
    old_at: Option<FileOffset>,
}

#[derive(Default)]
pub struct Requests(Vec<RoomRequest>);

pub struct Space {
    offsets: Vec<FileOffset>,
    /// What no record uses, in order.
    pub holes: Vec<Extent>,
    pub eof: FileOffset,
}

impl Requests {
    /// Asks for `size` bytes, at `old_at` if the record is there now.
    pub fn add(&mut self, size: u64, old_at: Option<FileOffset>) -> RecordSlot {
        self.0.push(RoomRequest { size, old_at });
        RecordSlot(self.0.len() - 1)
    }

    /// Asks for the room that a record has now.
    pub fn keep(&mut self, extent: Extent) -> RecordSlot {
        self.add(extent.size, Some(FileOffset::of(extent)))
    }

    /// Leaves old records where they are, and puts new ones into holes or at the end. `None` if
    /// that would waste more than a quarter of the file, or leave a hole too small to mark.
    pub fn in_place(&self, dialect: Dialect) -> Result<Option<Space>> {
        let old = self.0.iter().filter_map(|request| Some(request.old_at?.extent(request.size)));
        let mut old: Vec<Extent> = old.collect();
        check_disjoint(&mut old)?;
        let mut free = FreeList::default();
        let mut eof = FileOffset::FIRST;
        for record in old {
            if record.at > eof.0 {
                free.give(eof.extent(record.at - eof.0));
            }
            eof = FileOffset(record.end());
        }

        let mut offsets = Vec::with_capacity(self.0.len());
        for &RoomRequest { size, old_at } in &self.0 {
            let in_hole = || free.take(size, dialect.linked_uir()).map(FileOffset);
            match old_at.or_else(in_hole) {
                Some(at) => offsets.push(at),
                None => {
                    offsets.push(eof);
                    eof = eof + size;
                }
            }
        }
        let holes: Vec<Extent> = free.runs().collect();
        let wasted: u64 = holes.iter().map(|hole| hole.size).sum();
        if wasted > eof.0 / 4 || holes.iter().any(|hole| hole.size < dialect.head()) {
            return Ok(None);
        }
        Ok(Some(Space { offsets, holes, eof }))
    }

    /// Closes every hole. Old records keep their order, so those before the first hole stay.
    pub fn afresh(&self) -> Space {
        let mut order: Vec<usize> = (0..self.0.len()).collect();
        order.sort_by_key(|&slot| self.0[slot].old_at.unwrap_or(FileOffset::UNUSED));
        let mut offsets = vec![FileOffset::NONE; order.len()];
        let mut eof = FileOffset::FIRST;
        for slot in order {
            offsets[slot] = eof;
            eof = eof + self.0[slot].size;
        }
        Space { offsets, holes: Vec::new(), eof }
    }
}

impl Space {
    pub fn at(&self, slot: RecordSlot) -> FileOffset {
        self.offsets[slot.0]
    }

    /// The link to a record, or the one that ends a list.
    pub fn link(&self, slot: Option<RecordSlot>) -> FileOffset {
        slot.map_or(FileOffset::NONE, |slot| self.at(slot))
    }
}
