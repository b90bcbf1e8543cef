//! One variable's values through all the files of a merge.
//!
//! Each file's values are masked by its own attributes and converted before they are joined. It
//! holds no descriptor: a read finds its files by a search, and touches only those.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Merge;
use super::plan::Timeline;
use crate::base::{Error, Result};
use crate::cache::{Chunk, Content, ContentRef, Pattern};
use crate::dataset::retype::{TargetForm, repeated};
use crate::dataset::runs::Run;
use crate::dataset::{Mask, refusal};

/// A read that spans this many local files is worth starting threads for.
const MANY_FILES: usize = 64;

/// How one variable's values are made from its files'.
pub struct JoinedColumn {
    pub timeline: Arc<Timeline>,
    /// For each file, the index of its group.
    pub group_of: Arc<[usize]>,
    /// For each group, the variable's index in its layout.
    pub indexes: Vec<Option<usize>>,
    /// The files whose part is fill, for damage, in rising order.
    pub spoilt_files: Vec<usize>,
    pub mask: Mask,
    pub target: TargetForm,
}

pub struct Joined {
    merge: Arc<Merge>,
    column: JoinedColumn,
    index_check: OnceLock<Result<()>>,
}

/// Some bytes of one file's values, or of fill.
struct Segment {
    values: ContentRef,
    range: Range<u64>,
}

impl Joined {
    pub fn new(merge: Arc<Merge>, column: JoinedColumn) -> Self {
        Self { merge, column, index_check: OnceLock::new() }
    }

    /// Fails if the variable's index is damaged in some file. Behind a network, looking would fetch
    /// every file, so there the read finds it. Any other failure is left for the read too.
    pub fn check_indexes(&self) -> Result<()> {
        let check = |run: &Run<usize>| {
            let member = &self.merge.plan.files[run.source];
            let index = self.index_in(run.source);
            match index.map(|index| member.summary.index_damage(&self.merge.caller, index)) {
                Some(Ok(Some(problem))) => Err(refusal::for_damage(member.name(), &problem)),
                _ => Ok(()),
            }
        };
        if !self.merge.locality.is_local() {
            return Ok(());
        }
        let check_all = || self.merge.map(&self.column.timeline.all, check).map(drop);
        self.index_check.get_or_init(check_all).clone()
    }

    fn index_in(&self, file: usize) -> Option<usize> {
        self.column.indexes[self.column.group_of[file]]
    }

    fn record_bytes(&self) -> u64 {
        self.column.target.description.record_bytes()
    }

    /// A file's values under the mask and in the merge's form, unless it has none that are sound.
    fn values_in(&self, run: &Run<usize>) -> Result<Option<ContentRef>> {
        let JoinedColumn { spoilt_files, mask, target, .. } = &self.column;
        let summary = &self.merge.plan.files[run.source].summary;
        let Some(index) = self.index_in(run.source) else { return Ok(None) };
        let is_spoilt = spoilt_files.binary_search(&run.source).is_ok();
        if is_spoilt || summary.stored[index].records() == 0 {
            return Ok(None);
        }
        let own = summary.variable(&self.merge.caller, index).masked(*mask);
        let mut values = target.convert(&own);
        if target.description.record_varying && !own.record_varying {
            values = repeated(&values, run.records.end * self.record_bytes());
        }
        values.open().map(Some)
    }

    fn segments(&self, range: Range<u64>) -> Result<Vec<Segment>> {
        let mut segments = Vec::new();
        for (run, Range { start, end }) in self.column.timeline.parts(range, self.record_bytes()) {
            let mut own_end = start;
            if let Some(values) = self.values_in(run)? {
                own_end = values.size().clamp(start, end);
                segments.push(Segment { values, range: start..own_end });
            }
            if own_end < end {
                let fill = Pattern { value: self.column.target.supplied.clone(), size: u64::MAX };
                segments.push(Segment { values: Arc::new(fill), range: own_end..end });
            }
        }
        segments.retain(|segment| !segment.range.is_empty());
        Ok(segments)
    }

    fn note_doubt(&self, error: &Error) {
        self.merge.is_in_doubt.fetch_or(!error.is_damage(), Relaxed);
    }

    fn is_worth_threads(&self, segments: &[Segment]) -> bool {
        segments.len() >= if self.merge.locality.is_local() { MANY_FILES } else { 2 }
    }

    fn copy_segments(&self, segments: &[Segment], mut out: &mut [u8]) -> Result<()> {
        let mut jobs = Vec::new();
        for segment in segments {
            let part = out.split_off_mut(..(segment.range.end - segment.range.start) as usize);
            jobs.push((segment, Mutex::new(part.expect("the segments add up to the range"))));
        }
        let copy = |(segment, part): &(&Segment, Mutex<&mut [u8]>)| {
            segment.values.copy(segment.range.start, &mut part.lock())
        };
        let copied = match self.is_worth_threads(segments) {
            true => self.merge.map(&jobs, copy).map(drop),
            false => jobs.iter().try_for_each(copy),
        };
        copied.inspect_err(|error| self.note_doubt(error))
    }
}

impl Content for Joined {
    fn size(&self) -> u64 {
        self.column.timeline.records() * self.record_bytes()
    }

    fn read(&self, range: Range<u64>, out: &mut Vec<Chunk>) -> Result<()> {
        let segments = self.segments(range.clone())?;
        if self.is_worth_threads(&segments) {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            self.copy_segments(&segments, &mut bytes)?;
            out.push(bytes.into());
            return Ok(());
        }
        let read = |segment: &Segment| segment.values.read(segment.range.clone(), out);
        segments.iter().try_for_each(read).inspect_err(|error| self.note_doubt(error))
    }

    fn copy(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.copy_segments(&self.segments(at..at + out.len() as u64)?, out)
    }

    fn warm(&self, range: Range<u64>) {
        let segments = self.segments(range).unwrap_or_default();
        // The pieces of many tiny files would only evict each other before they are read.
        if segments.len() < MANY_FILES {
            segments.into_iter().for_each(|segment| segment.values.warm(segment.range));
        }
    }
}
