//! A file as its writers have left it.

use std::ffi::OsStr;
use std::ops::Range;

use rangemap::RangeSet;

use crate::base::bytes::overlap;
use crate::base::{ReadAt, Result};

pub struct WrittenBytes<'a> {
    pub bytes: &'a dyn ReadAt,
    /// The parts that may differ from what the CDF shows under the file's name.
    pub changed: RangeSet<u64>,
    /// Whether the file is being written anew, and so must come to its old length.
    pub was_emptied: bool,
}

pub fn is_json(name: &OsStr) -> bool {
    name.as_encoded_bytes().ends_with(b".json")
}

impl WrittenBytes<'_> {
    /// The records that were written to, in a file that has them from `start` on.
    pub fn written_records(&self, start: u64, record_bytes: u64) -> RangeSet<u64> {
        let runs = self.changed.iter().map(|run| overlap(run, &(start..self.size())));
        let records = |run: Range<u64>| {
            (run.start - start) / record_bytes..(run.end - start).div_ceil(record_bytes)
        };
        runs.filter(|run| !run.is_empty()).map(records).collect()
    }
}

impl ReadAt for WrittenBytes<'_> {
    fn size(&self) -> u64 {
        self.bytes.size()
    }

    fn read_unverified(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.bytes.read_unverified(at, out)
    }
}
