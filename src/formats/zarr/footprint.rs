//! What a reader of a store's metadata relies on, in little memory, so that a later layout can be
//! held against it.

use std::sync::Arc;

use foldhash::HashMap;

use super::chunks::Chunks;
use crate::base::Id;
use crate::dataset::{Dataset, SourceRecords};

pub struct Footprint {
    /// Of each array: a hash of its type, record shape and fill value, and its length.
    arrays: HashMap<Arc<str>, (Id, u64)>,
    /// The files that give records, if it is a merge.
    sources: Option<Vec<FileFootprint>>,
    /// Where a grid begins, if it has bins.
    grid_start: Option<i64>,
}

struct FileFootprint {
    name: Id,
    records_by_axis: Vec<u64>,
    dropped: u64,
    times: Option<(i64, i64)>,
}

impl Footprint {
    pub(super) fn of(dataset: &Dataset) -> Self {
        let arrays = dataset.variables().map(|variable| {
            let chunks = Chunks::of(&variable);
            let form = (
                chunks.array.dtype(),
                &variable.dims,
                variable.record_varying,
                chunks.fill_value(),
            );
            (variable.stem.clone(), (Id::of(form), variable.records))
        });
        let source = |records: &SourceRecords| FileFootprint {
            name: Id::of(&records.file),
            records_by_axis: records.records_by_axis.clone(),
            dropped: records.dropped,
            times: records.times,
        };
        let sources = dataset.schema.sources.as_ref();
        let giving =
            sources.map(|all| all.iter().filter(|records| records.records > 0).map(source));
        let grid_start = dataset.schema.bins.filter(|bins| bins.count > 0).map(|bins| bins.start);
        Self { arrays: arrays.collect(), sources: giving.map(Iterator::collect), grid_start }
    }

    /// Whether a merge's chunks would be misread under this metadata, now that it is as `new`.
    /// Edits move nothing, nor do records that arrive at the end.
    pub fn has_moved_in(&self, new: &Self) -> bool {
        let (Some(old_sources), Some(new_sources)) = (&self.sources, &new.sources) else {
            return false;
        };
        if self.grid_start.is_some() && self.grid_start != new.grid_start {
            return true;
        }
        let has_changed = |(stem, (form, records)): (&Arc<str>, &(Id, u64))| {
            new.arrays.get(stem).is_some_and(|(now, length)| now != form || length < records)
        };
        let stays = |(index, old): (usize, &FileFootprint)| {
            let is_last = index + 1 == old_sources.len();
            new_sources.get(index).is_some_and(|now| old.is_as(now) || is_last && old.begins(now))
        };
        self.arrays.iter().any(has_changed) || !old_sources.iter().enumerate().all(stays)
    }
}

impl FileFootprint {
    /// Whether it is the same file, or another version of it, with as many records.
    fn is_as(&self, now: &Self) -> bool {
        let is_same_file = self.name == now.name || self.times == now.times;
        is_same_file && self.records_by_axis == now.records_by_axis && self.dropped == now.dropped
    }

    /// Whether it has only grown at its end.
    fn begins(&self, now: &Self) -> bool {
        let start = |source: &Self| source.times.map(|(first, _)| first);
        start(self) == start(now)
            && self.dropped == now.dropped
            && self.records_by_axis <= now.records_by_axis
    }
}
