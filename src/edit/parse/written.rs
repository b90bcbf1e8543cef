//! A file as its writers have left it, and what it is judged by.

use std::ffi::OsStr;
use std::ops::Range;

use rangemap::RangeSet;

use super::seen::SeenKeys;
use crate::base::ReadAt;
use crate::base::bytes::overlap;
use crate::dataset::Dataset;
use crate::file::Rewrite;

/// A written file that is to be saved under a name in a CDF's directory.
#[derive(Clone, Copy)]
pub struct Submission<'a> {
    pub name: &'a OsStr,
    pub written: &'a WrittenBytes<'a>,
    /// One whole CDF.
    pub dataset: &'a Dataset,
    pub rules: &'a Rules,
}

pub struct Rules {
    pub resize: Resize,
    pub seen: SeenKeys,
}

/// Whether a file that is written anew may have another length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resize {
    Allowed,
    Refused,
}

/// How a file reads once it is saved, compared with how it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fidelity {
    Exact,
    /// Each value stays at its offset, but a time may be rounded.
    SameLayout,
    OtherLayout,
}

pub struct WrittenBytes<'a> {
    pub bytes: &'a dyn ReadAt,
    /// The parts that may differ from what the CDF shows under the file's name.
    pub changed: RangeSet<u64>,
    /// A file that is written anew must come to its old length.
    pub rewrite: Rewrite,
}

pub fn is_json(name: &OsStr) -> bool {
    name.as_encoded_bytes().ends_with(b".json")
}

impl WrittenBytes<'_> {
    /// The records that were written to, in a file that has them from `start` on.
    pub fn written_records(&self, start: u64, record_bytes: u64) -> RangeSet<u64> {
        let runs = self.changed.iter().map(|run| overlap(run, &(start..self.bytes.size())));
        let records = |run: Range<u64>| {
            (run.start - start) / record_bytes..(run.end - start).div_ceil(record_bytes)
        };
        runs.filter(|run| !run.is_empty()).map(records).collect()
    }
}
