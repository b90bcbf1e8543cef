//! One variable's values through all the files of a merge.
//!
//! Each file's values are masked by its own attributes and converted before they are joined. It
//! holds no descriptor: a read finds its files by a search, and touches only those.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::columns::Table;
use super::gather::for_each_file;
use super::plan::{Stretch, Timeline};
use super::summary::Summary;
use crate::base::bytes::overlap;
use crate::base::threads::Parallel;
use crate::base::{Error, Result};
use crate::catalogue::series::Entry;
use crate::catalogue::walk::FAR_THREADS;
use crate::content::{Chunk, Content, Pattern, Shared};
use crate::dataset::refusal;
use crate::dataset::retype::{Target, repeated};
use crate::dataset::schema::Mask;
use crate::store::{Caller, Distance};

/// A read that spans this many near files is worth starting threads for.
const MANY_FILES: usize = 64;

/// What all variables of a merge share.
pub struct Parts {
    caller: Caller,
    files: Vec<File>,
    distance: Distance,
    threads: usize,
    /// Set when a read fails in a way that may mean that a file has changed unseen.
    is_in_doubt: Arc<AtomicBool>,
}

struct File {
    entry: Arc<Entry>,
    summary: Arc<Summary>,
    /// The index of its group.
    group: usize,
}

/// How one variable's values are made from its files'.
pub struct JoinedColumn {
    pub timeline: Arc<Timeline>,
    /// For each group of files, the variable's index in its layout.
    pub indexes: Vec<Option<usize>>,
    /// The files whose part is fill, for damage, in rising order.
    pub spoilt_files: Vec<usize>,
    pub mask: Mask,
    pub target: Target,
}

pub struct Joined {
    parts: Arc<Parts>,
    column: JoinedColumn,
    index_check: OnceLock<Result<()>>,
}

/// Some bytes of one file's values, or of fill.
struct Segment {
    values: Shared,
    range: Range<u64>,
    is_fill: bool,
}

impl Parts {
    pub fn of(
        caller: &Caller,
        table: &Table,
        distance: Distance,
        threads: usize,
        is_in_doubt: &Arc<AtomicBool>,
    ) -> Self {
        let files = table.files.iter().zip(&table.group_of).map(|(member, &group)| File {
            entry: member.entry.clone(),
            summary: member.summary.clone(),
            group,
        });
        Self {
            caller: caller.clone(),
            files: files.collect(),
            distance,
            threads,
            is_in_doubt: is_in_doubt.clone(),
        }
    }
}

impl Joined {
    pub fn new(parts: Arc<Parts>, column: JoinedColumn) -> Self {
        Self { parts, column, index_check: OnceLock::new() }
    }

    /// Fails if the variable's index is damaged in some file. Far away, looking would fetch every
    /// file, so there the read finds it. Any other failure is left for the read too.
    pub fn check_indexes(&self) -> Result<()> {
        let Parts { caller, files, distance, threads, .. } = &*self.parts;
        let check = |stretch: &Stretch| {
            let File { entry, summary, group } = &files[stretch.file];
            let stored = self.column.indexes[*group].map(|index| &summary.stored[index]);
            let damage = stored.and_then(|stored| stored.index_damage(caller).ok().flatten());
            damage.map_or(Ok(()), |problem| Err(refusal::for_damage(&entry.below, &problem)))
        };
        if *distance == Distance::Far {
            return Ok(());
        }
        if let Some(known) = self.index_check.get() {
            return known.clone();
        }
        let checked = for_each_file(*threads, *distance, &self.column.timeline.stretches, check);
        self.index_check.get_or_init(|| checked.map(drop)).clone()
    }

    fn record_bytes(&self) -> u64 {
        self.column.target.description.record_bytes()
    }

    /// A file's values under the mask and in the merge's form, unless it has none that are sound.
    fn values_in(&self, stretch: &Stretch) -> Result<Option<Shared>> {
        let JoinedColumn { indexes, spoilt_files, mask, target, .. } = &self.column;
        let File { summary, group, .. } = &self.parts.files[stretch.file];
        let Some(index) = indexes[*group] else { return Ok(None) };
        if summary.stored[index].records() == 0 || spoilt_files.binary_search(&stretch.file).is_ok()
        {
            return Ok(None);
        }
        let own = summary.variable(&self.parts.caller, index).masked(*mask);
        let mut values = target.convert(&own);
        if target.description.record_varying && !own.record_varying {
            let records = stretch.first + (stretch.merged.end - stretch.merged.start);
            values = repeated(&values, records * self.record_bytes());
        }
        values.open().map(Some)
    }

    fn segments(&self, range: Range<u64>) -> Result<Vec<Segment>> {
        let (stretches, size) = (&self.column.timeline.stretches, self.record_bytes());
        let first = stretches.partition_point(|stretch| stretch.merged.end * size <= range.start);
        let mut segments = Vec::new();
        for stretch in &stretches[first..] {
            let merged = stretch.merged.start * size..stretch.merged.end * size;
            let part = overlap(&merged, &range);
            if part.is_empty() {
                break;
            }
            let start = stretch.first * size + (part.start - merged.start);
            let end = start + (part.end - part.start);
            let mut own_end = start;
            if let Some(values) = self.values_in(stretch)? {
                own_end = values.size().clamp(start, end);
                segments.push(Segment { values, range: start..own_end, is_fill: false });
            }
            if own_end < end {
                let fill = Pattern { value: self.column.target.supplied.clone(), size: u64::MAX };
                segments.push(Segment {
                    values: Arc::new(fill),
                    range: own_end..end,
                    is_fill: true,
                });
            }
        }
        segments.retain(|segment| !segment.range.is_empty());
        Ok(segments)
    }

    fn note_doubt(&self, error: &Error) {
        self.parts.is_in_doubt.fetch_or(!error.is_damage(), Relaxed);
    }

    /// The threads to read these segments side by side with, if that is worth it.
    fn side_by_side(&self, segments: &[Segment]) -> Option<Parallel> {
        let files = segments.iter().filter(|segment| !segment.is_fill).count();
        let threads = match self.parts.distance {
            Distance::Near if files >= MANY_FILES => self.parts.threads,
            Distance::Near => 1,
            Distance::Far => FAR_THREADS.min(files),
        };
        (threads > 1).then_some(Parallel { threads, ahead: segments.len() })
    }

    fn copy_segments(&self, segments: &[Segment], mut out: &mut [u8]) -> Result<()> {
        let mut next = |segment: &Segment| {
            let length = (segment.range.end - segment.range.start) as usize;
            out.split_off_mut(..length).expect("the segments add up to the range")
        };
        let Some(parallel) = self.side_by_side(segments) else {
            let copy = |segment: &Segment| segment.values.copy(segment.range.start, next(segment));
            return segments.iter().try_for_each(copy);
        };
        let batch = if self.parts.distance == Distance::Near { MANY_FILES / 4 } else { 1 };
        let fetch = |part: &Segment| part.values.to_vec(part.range.clone());
        parallel.each_in_batches(batch, segments, fetch, |segment, bytes| {
            next(segment).copy_from_slice(&bytes?);
            Ok(())
        })
    }
}

impl Content for Joined {
    fn size(&self) -> u64 {
        self.column.timeline.records() * self.record_bytes()
    }

    fn read(&self, range: Range<u64>, out: &mut Vec<Chunk>) -> Result<()> {
        let segments = self.segments(range.clone())?;
        if segments.len() >= MANY_FILES || self.side_by_side(&segments).is_some() {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            self.copy_segments(&segments, &mut bytes)
                .inspect_err(|error| self.note_doubt(error))?;
            out.push(bytes.into());
            return Ok(());
        }
        let read = |segment: &Segment| segment.values.read(segment.range.clone(), out);
        segments.iter().try_for_each(read).inspect_err(|error| self.note_doubt(error))
    }

    fn copy(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let segments = self.segments(at..at + out.len() as u64)?;
        self.copy_segments(&segments, out).inspect_err(|error| self.note_doubt(error))
    }

    fn warm(&self, range: Range<u64>) {
        let segments = self.segments(range).unwrap_or_default();
        // The pieces of many tiny files would only evict each other before they are read.
        if segments.len() < MANY_FILES {
            segments.into_iter().for_each(|segment| segment.values.warm(segment.range));
        }
    }
}
