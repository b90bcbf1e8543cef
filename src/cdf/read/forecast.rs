//! Tells a file behind a network where the rest of a nested index probably lies.
//!
//! NASA's library writes each VXR after the blocks or VXRs that it lists. A nested index is thus
//! spread all through its variable's values, and walking it would take a round trip at each step.
//! A wrong guess costs only bytes that are not needed.

use std::ops::Range;

use super::reader::RecordReader;
use crate::cdf::record::{Cvvr, FileOffset, Type, VxrEntry};

/// Records this close together cost no more than one of them does.
const CLOSE: u64 = 1 << 20;

pub struct Forecast {
    span: Range<u64>,
    last_vxr: u64,
    last_announced: u64,
}

impl Forecast {
    /// From an index's first VXR, which lies `at`. `None` unless the index is nested and long.
    pub fn announce(
        reader: &mut RecordReader,
        at: FileOffset,
        entries: &[VxrEntry],
        stored_records: u64,
    ) -> Option<Self> {
        let ([first, second, ..], Some(last)) = (entries, entries.last()) else { return None };
        let bytes_per_entry = second.child.0.checked_sub(first.child.0)?;
        let records_per_entry = first.first.through(first.last)?.end;
        let start = first.child.0.saturating_sub(bytes_per_entry);
        let size = bytes_per_entry.checked_mul(stored_records)? / records_per_entry;
        let may_be_nested = size > 2 * CLOSE && at.0.abs_diff(last.child.0) < CLOSE;
        if !may_be_nested || !reader.start::<Cvvr>(last.child).ok()?.is(Type::Vxr) {
            return None;
        }
        let span = start..start.saturating_add(size).min(reader.file_size());
        reader.file().limit_read_ahead(start..span.end.saturating_add(CLOSE));
        reader.file().prefetch(span.clone());
        Some(Self { span, last_vxr: start, last_announced: start })
    }

    /// A file fetches only so much at a time, so it is told again as the walk moves on.
    pub fn note_vxr(&mut self, reader: &RecordReader, FileOffset(at): FileOffset) {
        let is_dense = at.abs_diff(self.last_vxr) < CLOSE;
        self.last_vxr = at;
        if is_dense && self.span.contains(&at) && at.abs_diff(self.last_announced) > CLOSE {
            self.last_announced = at;
            reader.file().prefetch(at..self.span.end);
        }
    }
}
