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
use crate::cache::{Chunk, Concat, Content, ContentRef, Pattern, Spliced};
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
        if let Some(known) = self.index_check.get() {
            return known.clone();
        }
        // An interrupt is not remembered.
        let outcomes = self.merge.map(&self.column.timeline.all, |run| Ok(check(run)))?;
        self.index_check.get_or_init(|| outcomes.into_iter().collect()).clone()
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

    /// The files' values and the fill that make up a range.
    fn segments(&self, range: Range<u64>) -> Result<Concat> {
        let mut segments = Concat::default();
        for (run, Range { start, end }) in self.column.timeline.parts(range, self.record_bytes()) {
            let mut own_end = start;
            if let Some(values) = self.values_in(run)? {
                own_end = values.size().clamp(start, end);
                segments.push(values, start..own_end);
            }
            if own_end < end {
                let fill = Pattern { value: self.column.target.supplied.clone(), size: u64::MAX };
                segments.push(Arc::new(fill), own_end..end);
            }
        }
        Ok(segments)
    }

    fn note_doubt(&self, error: &Error) {
        self.merge.is_in_doubt.fetch_or(!error.is_damage(), Relaxed);
    }

    fn is_worth_threads(&self, range: Range<u64>) -> bool {
        let least = if self.merge.locality.is_local() { MANY_FILES } else { 2 };
        self.column.timeline.parts(range, self.record_bytes()).nth(least - 1).is_some()
    }
}

impl Content for Joined {
    fn size(&self) -> u64 {
        self.column.timeline.records() * self.record_bytes()
    }

    fn read(&self, range: Range<u64>, out: &mut Vec<Chunk>) -> Result<()> {
        if self.is_worth_threads(range.clone()) {
            out.push(self.to_vec(range)?.into());
            return Ok(());
        }
        let segments = self.segments(range)?;
        segments.read(0..segments.size(), out).inspect_err(|error| self.note_doubt(error))
    }

    fn copy(&self, at: u64, mut out: &mut [u8]) -> Result<()> {
        let range = at..at + out.len() as u64;
        let segments = self.segments(range.clone())?;
        if !self.is_worth_threads(range) {
            return segments.copy(0, out).inspect_err(|error| self.note_doubt(error));
        }
        let mut jobs = Vec::new();
        for (values, range) in segments.parts(0..segments.size()) {
            let part = out.split_off_mut(..range.clone().count()).expect("the segments add up");
            jobs.push((values, range.start, Mutex::new(part)));
        }
        let copied = self.merge.map(&jobs, |(values, at, part)| values.copy(*at, &mut part.lock()));
        copied.map(drop).inspect_err(|error| self.note_doubt(error))
    }

    fn warm(&self, range: Range<u64>) {
        // The pieces of many tiny files would only evict each other before they are read.
        if self.column.timeline.parts(range.clone(), self.record_bytes()).count() < MANY_FILES {
            let segments = self.segments(range).unwrap_or_default();
            segments.warm(0..segments.size());
        }
    }
}
